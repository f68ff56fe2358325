"""The run_python tool: running the model's code in the sandbox."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.files import expanded
from lilith.core.lending import first_names
from lilith.core.messages import Image, Message
from lilith.core.tool import Output, Resources, Source, Tool, tool
from lilith.core.workspace import Workspace
from lilith.sandbox.backends import Confinement, installed
from lilith.sandbox.channel import KernelCall
from lilith.sandbox.guest.limits import MAX_PICTURES, PICTURE_PATH
from lilith.sandbox.kernel import Kernel
from lilith.tools.loading import as_image
from lilith.tools.services import Ctx

DEFAULT_SECONDS = 60
MAX_SECONDS = 900
MAX_SECONDS_WITH_CALLS = 3600
MAX_NAMED_FILES = 20
KNOWN_PACKAGES = (
    *("pandas", "numpy", "openpyxl", "pypdf", "PIL", "bs4", "lxml", "trafilatura"),
    *("scipy", "sympy", "matplotlib", "sklearn", "statsmodels", "networkx", "Bio", "pptx"),
)
PACKAGES = [name for name in KNOWN_PACKAGES if installed(name)]
UNCONFINED = (
    "LILITH_SANDBOX=process does not confine the model's code: it can read your files and keys, "
    "and use the network."
)
REMINDER = (
    "The Python kernel was restarted: its variables and imports are gone, and its files remain."
)


def _listing_packages(plain: Tool) -> Tool:
    """Return the tool with the installed packages added to its description."""
    description = f"{plain.spec.description} Has {', '.join(PACKAGES)}."
    return replace(plain, spec=replace(plain.spec, description=description))


@_listing_packages
@tool(timeout=MAX_SECONDS_WITH_CALLS)
async def run_python(ctx: Ctx, code: str, timeout: float = DEFAULT_SECONDS) -> Output:
    """Run a notebook cell in the workspace; variables last, figures are saved. No network, but \
tools.NAME(...) calls any read-only tool and returns its whole text.

    Args:
        timeout: Seconds.
    """
    if not timeout > 0:
        raise ToolError(f"timeout must be above 0 and at most {MAX_SECONDS} seconds.")
    if ctx.services.settings.sandbox == "process":
        ctx.scope.warn(UNCONFINED)
    expected = [] if Kernel in ctx.services.lasting else PACKAGES
    kernel = await _kernel(ctx)
    await in_thread(ctx.workspace.prepare_for_code)
    before = await in_thread(partial(_versions, ctx.workspace))
    outcome = await kernel.run(code, min(timeout, MAX_SECONDS), partial(_serve, ctx), expected)
    after = await in_thread(partial(_versions, ctx.workspace))
    made = [path for path in after if path not in before]
    changed = [path for path in after if path in before and before[path] != after[path]]
    parts = (
        outcome.printed.rstrip(),
        outcome.failure,
        _naming("Files made", made),
        _naming("Files changed", changed),
        _naming("Listed, but not in this sandbox", outcome.missing),
    )
    text = "\n".join(filter(None, parts))
    if outcome.failure:
        raise ToolError(f"the cell failed.\n{text}")
    images, notes = await _pictures(ctx, outcome.pictures)
    text = "\n".join(filter(None, [text, *notes]))
    return Output(text, sources=await _sources(ctx.workspace, outcome.opened), images=images)


async def _pictures(ctx: Ctx, count: int) -> tuple[tuple[Image, ...], list[str]]:
    """Return the first few pictures that a cell showed, and notes on what is and is not sent.

    The cell wrote their files, so no link is followed and they are decoded in a worker.
    """
    if not count:
        return (), []
    if not ctx.services.sees_images:
        return (), ["[You cannot see pictures. Ask inspect_visual_content about a saved one.]"]
    if ctx.filter.is_active:  # code can draw any text that the filters would take out
        return (), ["[Pictures are withheld, as the user's filters cannot read them.]"]
    images = []
    notes = []
    for number in range(min(count, MAX_PICTURES)):
        try:
            data = await in_thread(partial(ctx.workspace.read, PICTURE_PATH.format(number)))
            images.append(await as_image("the picture", data))
        except ToolError as error:
            notes.append(f"[A picture is left out. {error}]")
    if images:
        notes.append("[What the cell showed is shown here.]")
    if count > MAX_PICTURES:
        notes.append("[Its later pictures are left out. Show fewer in one cell.]")
    return tuple(images), notes


async def _kernel(ctx: Ctx) -> Kernel:
    """Return the kernel, which starts anew if a secret has come into a lent folder."""
    settings = ctx.services.settings
    env_files = set(settings.origins.values()) - {"environment", "flag"}
    private = [settings.home, *(expanded(file) for file in {".env", *env_files})]
    lent = list(ctx.workspace.lent.values())
    setup = Confinement(ctx.workspace.root, settings.sandbox_image, private, lent)
    if lent and settings.sandbox != "process":
        setup = await in_thread(setup.surveyed)
    kernel = ctx.services.lasting.get(Kernel, partial(Kernel, settings.sandbox, setup))
    kernel.use(setup)
    return kernel


async def _serve(ctx: Ctx, call: KernelCall) -> str:
    """Run a tool call that the model's code made, giving names to its positional arguments."""
    spec = next((spec for spec in ctx.readers() if spec.name == call.name), None)
    names = list(spec.parameters.get("properties", {})) if spec else []
    positional = dict(zip(names, call.args, strict=False))
    if spec and (len(call.args) > len(names) or positional.keys() & call.kwargs.keys()):
        raise ToolError(f"{call.name} takes {', '.join(names) or 'no arguments'}, each once.")
    return await ctx.call(call.name, positional | call.kwargs)


def _versions(workspace: Workspace) -> dict[str, tuple[int, int]]:
    """Return each file's modification time and size, by which changes are detected."""
    return {path: (stat.st_mtime_ns, stat.st_size) for path, stat in workspace.stats().items()}


def _naming(label: str, names: Sequence[str]) -> str:
    """Return a bracketed note that lists the first few names, or "" if there are none."""
    if not names:
        return ""
    return f"[{label}: {first_names(names, MAX_NAMED_FILES)}]"


async def _sources(workspace: Workspace, opened: Sequence[str]) -> tuple[Source, ...]:
    """Return a source for each file that the cell opened and that came from outside the model."""
    sources = []
    for path in opened:
        with suppress(ToolError):  # the cell has removed it
            if await in_thread(partial(workspace.is_received, path)):
                sources.append(Source(path, None))
    return tuple(sources)


def kernel_reminder(resources: Resources) -> Callable[[Sequence[Message]], str | None]:
    """Return a reminder that tells the model, once, that its earlier cells' kernel is gone."""
    asked = False

    def remind(history: Sequence[Message]) -> str | None:
        nonlocal asked
        if asked or Kernel in resources:
            return None
        asked = True  # any later cell runs in this process
        for message in history:
            if any(result.name == run_python.spec.name for result in message.results):
                return REMINDER
        return None
        return None

    return remind
