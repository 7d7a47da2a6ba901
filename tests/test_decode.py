from dataclasses import replace

import nnsight
import pytest
import torch
import transformers

from interp import Sampling
from interp.models import decode, llama
from interp.models.push import Push
from interp.models.sampling import sample

TEXTS = ["Hi.", "A longer sentence than the others, to need a second page of the cache.", "Good day.", "So?"]
SHORT = Sampling(max_seconds=0.5)


def push(model, layer, size, seed=0):
    vector = torch.randn(model.width, generator=torch.Generator().manual_seed(seed))
    return Push({layer: size * vector / vector.norm()})


def tokens(model, texts, pushes, sampling=SHORT, seed=0, **options):
    requests = [
        model.request(text, None, seed, each, sampling) for text, each in zip(texts, pushes, strict=True)
    ]
    made = dict(model.generate(requests, sampling, **options))
    return [made[index] for index in range(len(texts))]


def stock_options(model, text, sampling):
    prompt = model.prompt(text)

    def allowed(_, ids):
        return model.layout.allowed((len(ids) - len(prompt.ids)) % model.layout.size)

    return {
        **model.inputs(prompt),
        "do_sample": False,
        "repetition_penalty": sampling.repetition_penalty,
        "max_new_tokens": model.request(text, None, 0, None, sampling).cap * model.layout.size,
        "eos_token_id": model.layout.stop,
        "prefix_allowed_tokens_fn": allowed if sampling.grammar else None,
    }


def new_tokens(model, text, output):
    return tuple(
        token for token in output[0, len(model.prompt(text).ids) :].tolist() if token != model.layout.stop
    )


@pytest.mark.parametrize(
    ("name", "layer", "size", "grammar"),
    [
        ("orpheus", 0, 1, True),
        ("orpheus", 2, 4, True),
        ("orpheus", 4, 4, True),
        ("orpheus", 2, 4, False),
        ("lyre", 18, 4000, True),
    ],
)
def test_greedy_tokens_equal_transformers(request, name, layer, size, grammar):
    model = request.getfixturevalue(name)
    sampling, steer = replace(SHORT, temperature=0, grammar=grammar), push(model, layer, size)

    def add(module, inputs, output):
        output[:, -1] += steer.vectors[layer]

    with (model.blocks[layer - 1] if layer else model.lm.model.embed_tokens).register_forward_hook(add):
        expected = [
            new_tokens(model, text, model.lm.generate(**stock_options(model, text, sampling)))
            for text in TEXTS[:2]
        ]
    made = tokens(model, TEXTS[:2] * 2, [steer, steer, None, None], sampling)
    assert [each.tokens for each in made[:2]] == expected
    assert [each.tokens for each in made[2:]] != expected


def test_greedy_tokens_equal_nnsight(orpheus, orpheus_folder):
    sampling, steer = replace(SHORT, temperature=0), push(orpheus, 2, 4, seed=1)
    ours = tokens(orpheus, TEXTS[:1], [steer], sampling)[0].tokens
    assert len(ours) >= 14
    wrapped = nnsight.TransformersModel(
        str(orpheus_folder), task="text-generation", device="cpu", dispatch=True
    )
    options = stock_options(orpheus, TEXTS[0], sampling) | {"max_new_tokens": len(ours)}
    with wrapped.generate(**options) as tracer:
        for _ in tracer.iter[: len(ours)]:
            wrapped.model.layers[1].output[:, -1] += steer.vectors[2]
        output = tracer.result.save()
    assert new_tokens(orpheus, TEXTS[0], output) == ours


@pytest.mark.parametrize(("name", "size"), [("orpheus", 3), ("lyre", 1000)])
def test_a_clip_does_not_depend_on_its_batch_mates(request, name, size):
    model = request.getfixturevalue(name)
    pushes = [
        push(model, 1, size),
        None,
        push(model, 3, -size, 1),
        push(model, 2, size, 2) + push(model, 4, size),
    ]
    sampling = replace(model.sampling, max_seconds=1)
    alone = tokens(model, TEXTS, pushes, sampling, batch_size=1)
    assert len({len(each.tokens) for each in alone}) > 1
    assert tokens(model, TEXTS, pushes, sampling, batch_size=2) == alone
    assert tokens(model, TEXTS[::-1] * 2, pushes[::-1] * 2, sampling) == alone[::-1] * 2


def test_scale_zero_is_unsteered_and_conditions_share_random_numbers(orpheus):
    plain, zero, tiny = tokens(orpheus, TEXTS[:1] * 3, [None, push(orpheus, 2, 0), push(orpheus, 2, 1e-5)])
    assert plain.tokens
    assert plain == zero == tiny
    assert tokens(orpheus, TEXTS[:1], [None], seed=1) != [plain]


def test_the_first_token_is_steered_and_a_curve_delays_that(orpheus):
    strong = push(orpheus, 2, 30)
    plain, steered, rising = tokens(orpheus, TEXTS[:1] * 3, [None, strong, replace(strong, curve=(0.0, 1.0))])
    assert plain.tokens[0] == rising.tokens[0] != steered.tokens[0]
    assert plain.tokens != rising.tokens


def test_each_clip_says_why_it_stopped(orpheus):
    stop = orpheus.lm.lm_head.weight[orpheus.layout.stop]
    never, at_once = Push({4: -20 * stop}), Push({4: 50 * stop})
    cut, empty = orpheus.speak(["Hi.", "Hi."], steer=[never, at_once], sampling=SHORT)
    assert (cut.stop, len(cut.tokens), len(cut.audio)) == ("length", 6 * 7, 6 * 2048)
    assert (empty.stop, len(empty.audio)) == ("empty", 0)
    assert orpheus.speak("Hi.", steer=never, sampling=replace(SHORT, grammar=False))[0].invalid_frames == 6


def test_recorded_states_are_those_that_predict_each_frame(orpheus):
    made = tokens(orpheus, TEXTS, [None] * 4, record=True, batch_size=3)
    text, longest = max(zip(TEXTS[::-1], made[::-1], strict=True), key=lambda pair: len(pair[1].tokens))
    prompt, seen = orpheus.prompt(text), []
    with orpheus.blocks[3].register_forward_hook(lambda module, inputs, output: seen.append(output[0])):
        orpheus.lm.model(**orpheus.inputs(prompt, longest.tokens))
    states = seen[0][len(prompt.ids) - 1 : -1].view(-1, 7, orpheus.width)
    torch.testing.assert_close(longest.states[:, 4], states.mean(1), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(longest.norms[:, 4], states.norm(dim=2).mean(1), atol=1e-4, rtol=1e-4)


def test_out_of_memory_shrinks_the_batch(orpheus, monkeypatch):
    expected, stock, sizes = tokens(orpheus, TEXTS, [None] * 4), decode.Cache, []

    def cramped(net, rows, length):
        sizes.append(rows)
        if rows > 2:
            raise torch.OutOfMemoryError
        return stock(net, rows, length)

    monkeypatch.setattr(decode, "Cache", cramped)
    assert tokens(orpheus, TEXTS, [None] * 4) == expected
    assert sizes == [4, 2]


def test_sampling_has_the_distribution_of_transformers():
    logits = 2 * torch.randn(1, 200, generator=torch.Generator().manual_seed(0))
    earlier = logits.topk(3).indices
    expected = logits.clone()
    for rule in (
        transformers.RepetitionPenaltyLogitsProcessor(1.1),
        transformers.TemperatureLogitsWarper(0.6),
        transformers.TopKLogitsWarper(50),
        transformers.TopPLogitsWarper(0.95),
    ):
        expected = rule(earlier, expected)
    draws, seen = 5000, torch.zeros(1, 200, dtype=torch.bool).scatter(1, earlier, True)
    counts = sample(logits.expand(draws, -1), seen, torch.arange(draws) / draws, Sampling()).bincount(
        minlength=200
    )
    assert torch.equal(counts > 0, expected[0].isfinite())
    torch.testing.assert_close(counts / draws, expected[0].softmax(0), atol=2 / draws, rtol=0)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("rows", [1, 9])
def test_every_bfloat16_product_agrees(monkeypatch, native, rows):
    monkeypatch.setattr(llama, "_native_bfloat16", lambda: native)
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 96).bfloat16(), torch.randn(600, 96).bfloat16()
    torch.testing.assert_close(llama.linear(x, weight), (x.float() @ weight.float().T).bfloat16())
