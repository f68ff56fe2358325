"""Whether a call may run: first the guards have their say, then a person, where one must."""

import inspect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from lilith.core.approval import Approver, Disclosure, decide
from lilith.core.concurrency import in_thread
from lilith.core.errors import HaltError
from lilith.core.guards import CallLog, Deny, Guard, Reuse, Verdict
from lilith.core.messages import ToolCall
from lilith.core.scope import Scope

REJECTED = "Not run: the user rejected this call, saying: {}"
NOT_SENT = "A call of {tool} was not sent. {why} `--web open` allows such calls."
WEB_GUARD = "web_guard"


@dataclass(frozen=True)
class Objection:
    """Why a call must not go out to the web unasked."""

    why: str  # for the user and the model
    advice: str  # for the model: how to go on
    is_final: bool = False  # not even the user is asked


@dataclass(frozen=True)
class Refusal:
    by: str  # a guard's name, or `user`
    verdict: Deny | Reuse


async def ask_guards(
    scope: Scope, call: ToolCall, log: CallLog, guards: Sequence[Guard]
) -> Refusal | None:
    for guard in guards if call.malformed is None else ():  # a malformed call only errs
        name = getattr(guard, "__name__", type(guard).__name__)
        try:
            verdict = await _verdict(guard, call, log)
        except Exception as error:
            scope.warn(f"The guard {name} raised {error!r}, so it denies the call.")
            verdict = Deny("Not run: a guard could not judge this call.")
        if verdict:
            return Refusal(name, verdict)
    return None


async def _verdict(guard: Guard, call: ToolCall, log: CallLog) -> Verdict:
    given = guard(call, log)
    verdict = await given if inspect.isawaitable(given) else given
    if not isinstance(verdict, Deny | Reuse | None):
        raise TypeError(f"a guard returns None, a Deny or a Reuse, not a {type(verdict).__name__}")
    return verdict


class OutgoingGuard(Protocol):
    """Judges what a call would send to the web."""

    def watches(self, call: ToolCall) -> bool: ...

    def objection(self, call: ToolCall, from_code: bool) -> Objection | None: ...


@dataclass(frozen=True)
class Confirmation:
    """Decides which calls need a person's approval, and asks for it."""

    names: Collection[str] = ()  # of the tools whose every call waits
    approver: Approver | None = None
    web_guard: OutgoingGuard | None = None
    can_ask: bool = False  # a person is there now; if not, what the web guard objects to is denied

    async def ask(self, admitted: Sequence[tuple[Scope, ToolCall]]) -> dict[str, Refusal]:
        """Return the refusals, by the calls' keys. While any call waits, none of its turn runs."""
        refusals, waiting = {}, []
        for scope, call in admitted:
            try:
                refusal = await self._ask_about(scope, call)
            except HaltError as halt:
                waiting.append(str(halt))
                continue
            if refusal:
                refusals[scope.key] = refusal
        if waiting:
            raise HaltError("\n\n".join(waiting), "approval")
        return refusals

    async def refuse_from_code(self, scope: Scope, call: ToolCall) -> Refusal | None:
        """Refuse a call of the model's code that the web guard objects to. Code cannot wait."""
        objection = await self._objection(call, from_code=True)
        return _denied(scope, call, objection) if objection else None

    async def _ask_about(self, scope: Scope, call: ToolCall) -> Refusal | None:
        place = scope.child("approval")
        # A call that was held once stays held, also in a replay, which lacks the user's tools.
        was_held = (place.key, "waiting") in scope.recorder.earlier
        is_held = was_held or (call.name in self.names and call.malformed is None)
        objection = await self._objection(call, from_code=False)
        if objection:
            gets_decided = is_held or self.can_ask
            if objection.is_final or not gets_decided:
                return _denied(scope, call, objection)
        elif not is_held:
            return None
        proposal = Disclosure(call, objection.why) if objection else call
        decision = await decide(place, proposal, self.approver)
        if decision.approved:
            return None
        return Refusal("user", Deny(REJECTED.format(decision.reason)))

    async def _objection(self, call: ToolCall, from_code: bool) -> Objection | None:
        if not self.web_guard or call.malformed is not None or not self.web_guard.watches(call):
            return None
        return await in_thread(partial(self.web_guard.objection, call, from_code))


def _denied(scope: Scope, call: ToolCall, objection: Objection) -> Refusal:
    """Warn the user of a call that was not sent, and tell the model how to go on."""
    scope.warn(NOT_SENT.format(tool=call.name, why=objection.why))
    return Refusal(WEB_GUARD, Deny(f"Not sent. {objection.why} {objection.advice}"))
