"""On a server's PYTHONPATH, makes every model a fake that loads and unloads at once."""

from dataclasses import replace

from earful.pools import local, opening
from tests.pools.fake_engine import FakeEngine, FakeModel

_admit = FakeEngine.admit
FakeEngine.admit = lambda self, key, w: _admit(self, key, replace(w, samples=w.samples[:1]))
opening.load_model = lambda *_: FakeModel()
local.return_free_memory = lambda: None
