import asyncio
import gc

import pytest

import lilith
from lilith.core.collector import OBJECTS_PER_RUN, import_quickly, room_for_a_run


@pytest.fixture(autouse=True)
def known_threshold():
    before = gc.get_threshold()
    gc.set_threshold(900, 11, 12)
    yield
    gc.set_threshold(*before)
    gc.enable()


async def test_runs_that_wait_together_raise_the_threshold_until_they_end():
    seen, together = [], asyncio.Barrier(3)

    class Waiting(lilith.Model):
        async def complete(self, request):
            await together.wait()
            seen.append(gc.get_threshold())
            raise lilith.ModelError("No.")

    await asyncio.gather(*(lilith.ask_async("Rain?", model=Waiting()) for _ in range(3)))
    assert seen[0] == (900 + 2 * OBJECTS_PER_RUN, 11, 12)
    assert gc.get_threshold() == (900, 11, 12)


def test_one_run_changes_nothing():
    with room_for_a_run():
        assert gc.get_threshold() == (900, 11, 12)


@pytest.mark.parametrize("chosen", [0, 5000])
def test_a_threshold_that_the_program_sets_meanwhile_is_kept(chosen):
    with room_for_a_run(), room_for_a_run():
        gc.set_threshold(chosen)
        with room_for_a_run():
            assert gc.get_threshold()[0] == (chosen and chosen + 2 * OBJECTS_PER_RUN)
    assert gc.get_threshold()[0] == chosen


@pytest.mark.parametrize("enabled", [True, False])
def test_an_import_leaves_the_collector_as_it_was(enabled):
    gc.enable() if enabled else gc.disable()
    with pytest.raises(ImportError):
        import_quickly("lilith.no_such_module")
    assert gc.isenabled() == enabled
