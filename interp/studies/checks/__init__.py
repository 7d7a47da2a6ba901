"""`interp check`: is all well on this machine, with these weights?"""
