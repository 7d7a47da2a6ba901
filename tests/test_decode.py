from dataclasses import replace
from functools import partial

import nnsight
import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from interp import Sampling
from interp.models import graphs, llama, products, step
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
    expected, stock, sizes = tokens(orpheus, TEXTS, [None] * 4), step.Cache, []

    def cramped(net, rows, length):
        sizes.append(rows)
        if rows > 2:
            raise torch.OutOfMemoryError
        return stock(net, rows, length)

    monkeypatch.setattr(step, "Cache", cramped)
    assert tokens(orpheus, TEXTS, [None] * 4) == expected
    assert sizes == [4, 2]


def test_a_failed_capture_warns_and_decodes_plainly(orpheus, monkeypatch):
    expected = tokens(orpheus, TEXTS, [None] * 4)
    monkeypatch.setattr(graphs, "can_capture", lambda device: True)
    with pytest.warns(UserWarning, match="without CUDA graphs") as warned:
        assert tokens(orpheus, TEXTS, [None] * 4) == expected
    assert len(warned) == 1


def test_replayed_traces_with_idle_rows_give_the_same_clips(orpheus, monkeypatch):
    """Like a CUDA graph, a trace replays fixed operations on fixed memory, and runs none of our Python."""
    texts, pushes = TEXTS * 2, [push(orpheus, 1 + n % 2, 3, n) for n in range(8)]
    expected, replays = tokens(orpheus, texts, pushes, record=True), []

    class Recording(TorchDispatchMode):
        def __init__(self, function, sizes):
            super().__init__()
            self.calls = []
            tables = [function.__self__.places, function.__self__.tokens, function.__self__.sums]
            tables += [function.__self__.seen, function.__self__.states, *function.__self__.cache.layers]
            before = [table.clone() for table in tables]
            with self:
                function(*sizes)
            for table, values in zip(tables, before, strict=True):  # capturing changes nothing
                table.copy_(values)

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            self.calls.append((operation, args, kwargs or {}, result := operation(*args, **kwargs or {})))
            return result

        def replay(self):
            replays.append(self)
            for operation, args, kwargs, result in self.calls:
                for old, new in zip(
                    tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True
                ):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

    monkeypatch.setattr(graphs, "can_capture", lambda device: True)
    monkeypatch.setattr(graphs, "_BATCH_SIZES", (4,))
    monkeypatch.setattr(graphs.Graphs, "_capture", lambda self, *call: Recording(*call))
    made = tokens(orpheus, texts, pushes, record=True, batch_size=6)
    assert [each.tokens for each in made] == [each.tokens for each in expected]
    torch.testing.assert_close([each.states for each in made], [each.states for each in expected])
    assert len(replays) > 2 * len(set(replays))


def test_the_step_compiles_whole_and_reads_no_value(orpheus):
    def fresh(net):
        made = step.Step(net, orpheus.layout, Sampling(), 2, 64, {2}, record=True)
        return made, lambda: (made.read(2, 64), made.choose(2, 0))

    results, net = [], llama.Llama(orpheus.lm)
    for wrap in (lambda run: run, partial(torch.compile, fullgraph=True, backend="eager")):
        made, run = fresh(net)
        for row, text in enumerate(["Hi.", "So?"]):
            made.start(row, orpheus.prompt(text), push(orpheus, 2, 3, row), np.full(7, 0.3), np.ones(7))
        made.cache.prefill([orpheus.prompt("Hi."), orpheus.prompt("So?")], 0)
        wrap(run)()
        results.append((made.tokens, made.places, made.sums))
    torch.testing.assert_close(*results)

    # A meta tensor has no values, so any wait for one raises. This also takes the GPU's branches.
    for block in (net, *net.blocks):
        vars(block).update({k: v.to("meta") for k, v in vars(block).items() if torch.is_tensor(v)})
    made, run = fresh(net)
    run()
    assert made.tokens.is_meta


def test_joined_weights_are_the_stock_model_s_own(orpheus):
    block, stock = llama.Llama(orpheus.lm).blocks[0], orpheus.blocks[0]
    assert block.qkv.data_ptr() == stock.self_attn.q_proj.weight.data_ptr()
    assert block.gate_up.chunk(2)[1].data_ptr() == stock.mlp.up_proj.weight.data_ptr()
    assert llama.Llama(orpheus.lm).blocks[0].qkv.data_ptr() == block.qkv.data_ptr()
    assert not stock.mlp.up_proj.weight.is_inference()


def test_a_prompt_is_read_once_for_all_its_conditions(orpheus, monkeypatch):
    read, stock = [], step.Cache._prefill
    monkeypatch.setattr(step.Cache, "_prefill", lambda self, new: (read.extend(new), stock(self, new)))
    requests = [replace(orpheus.request("Hi.", None, 0, push(orpheus, 2, 3, n)), cap=n + 1) for n in range(4)]
    together = dict(orpheus.generate(requests, batch_size=2))
    assert len(read) == 1
    assert together == dict(orpheus.generate(requests, batch_size=1))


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
@pytest.mark.parametrize("rows", [1, 3, 9])
def test_every_bfloat16_product_agrees(monkeypatch, native, rows):
    monkeypatch.setattr(products, "native_bfloat16", lambda: native)
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 96).bfloat16(), torch.randn(600, 96).bfloat16()
    torch.testing.assert_close(products.linear(x, weight), (x.float() @ weight.float().T).bfloat16())
