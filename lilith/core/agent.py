"""The loop: ask the model, run its calls, and again, until it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from lilith.core.budget import Budget
from lilith.core.calls import ModelStep, call_model, give_up
from lilith.core.compaction import Compacted, Compactor
from lilith.core.dispatch import Dispatcher
from lilith.core.errors import ModelError
from lilith.core.guards import CallLog, Deny, Guard
from lilith.core.history import History
from lilith.core.messages import Message, ToolCall
from lilith.core.model import Model, Request
from lilith.core.records import Outcome
from lilith.core.scope import Scope

MAX_SETBACKS = 2  # useless replies or overflows in a row, before the run fails
LAST_CALL_SECONDS = 120.0
STEP_BUDGET = "the step budget of this phase"
LAST_CALL = (
    "You have reached {}, and can call no more tools. Give your best answer from what you have "
    "found, in the form that was asked for, and say what is still uncertain."
)
CUT_OFF = (
    "Your last reply ran into the length limit and was discarded, with any tool calls in it. "
    "Think less, write less, and split long arguments over several calls."
)
EMPTY = "Your last reply was empty. Call a tool, or give your answer."
STILL_CUT_OFF = (
    "The model's replies keep running into the length limit. Raise LILITH_MAX_TOKENS and ask again."
)
STILL_EMPTY = "The model's replies keep coming back empty. Try again, or try another model."


def notice(text: str) -> str:
    """Lilith's own words to the model, marked as the system prompt says."""
    return f"[Lilith] {text}"


def ran_out_of_steps(outcome: Outcome) -> bool:
    """Whether it was only the budget of one stretch that ended, and the agent can go on."""
    return outcome.status == "limit" and STEP_BUDGET in (outcome.error or "")


def tools_forbidden(call: ToolCall, log: CallLog) -> Deny:
    return Deny("Not run: no more tools can be called.")


@dataclass
class Agent:
    """One context working on one question. `run` may be called again after more is said."""

    scope: Scope
    model: Model
    system: str
    dispatcher: Dispatcher
    budget: Budget
    compactor: Compactor
    history: History = field(default_factory=History)
    reminders: Sequence[Callable[[Sequence[Message]], str | None]] = ()

    async def say(self, message: Message) -> None:
        self.history.instruct(await self.scope.next("note").record("note", message))

    async def tell(self, text: str) -> None:
        await self.say(Message.user(notice(text)))

    async def run(
        self,
        *,
        turns: int | None = None,
        guards: Sequence[Guard] = (),
        until: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Go on until the model answers, a budget is spent, or `until` holds after a turn.

        `turns` and `guards` are a further budget and further guards, for this stretch alone.
        """
        log = self.dispatcher.log
        setbacks: list[ModelStep] = []
        last_turn = None if turns is None else log.turn + turns
        while True:
            log.turn += 1
            turn = self.scope.next("turn")
            step = await self._ask(turn, setbacks, last_turn is not None and log.turn > last_turn)
            self.history.add_step(step)
            said = step.said
            if said and said.calls:
                await self._act(turn, said.calls, [tools_forbidden] if step.limit else guards)
            if step.overflow:
                await self._compact(turn, again=bool(setbacks))
            elif step.limit:
                return self._outcome(self.history.last_words, step.limit)
            elif said and (not said.calls or until()):
                return self._outcome(said.text.strip(), None)
            setbacks = [] if said else [*setbacks, step]

    def _outcome(self, text: str, limit: str | None) -> Outcome:
        outcome = Outcome("answered", text, text, agent=self.scope.key)
        return replace(outcome, status="limit", error=f"Stopped at {limit}.") if limit else outcome

    async def _act(self, turn: Scope, calls: Sequence[ToolCall], guards: Sequence[Guard]) -> None:
        steps = await self.dispatcher.run(turn, calls, guards)
        self.history.add(Message("user", tuple(step.result for step in steps)))

    async def _ask(self, turn: Scope, setbacks: list[ModelStep], phase_over: bool) -> ModelStep:
        scope = turn.child("model")

        async def act() -> ModelStep:
            if not setbacks and self.compactor.is_due(self.history, self.model):
                return ModelStep(self.model.name, self._notice(None, setbacks), overflow=True)
            phase_limit = STEP_BUDGET if phase_over else None
            limit = self.budget.spent(scope, self.dispatcher.log) or phase_limit
            step = ModelStep(self.model.name, self._notice(limit, setbacks), limit)
            return await self._call(scope, step, last_try=len(setbacks) >= MAX_SETBACKS)

        step = await scope.step(
            "model", ModelStep, act, asked=self.history.digest, charge=lambda step: step.charge
        )
        if self.budget.max_cost is not None and (unpriced := scope.journal.ledger.unpriced):
            scope.warn(f"The cost cap cannot be enforced: the price of {min(unpriced)} is unknown.")
        return step

    def _notice(self, limit: str | None, setbacks: list[ModelStep]) -> str:
        lines = [remind(self.history.messages) for remind in self.reminders]
        if setbacks and (useless := setbacks[-1].reply):
            lines.append(CUT_OFF if useless.truncated else EMPTY)
        lines.append(LAST_CALL.format(limit) if limit else self.budget.warning(self.dispatcher.log))
        return "\n".join(notice(line) for line in lines if line)

    async def _call(self, scope: Scope, step: ModelStep, last_try: bool) -> ModelStep:
        request = Request(
            system=self.system,
            messages=[*self.history.messages, *step.messages],
            tools=self.dispatcher.specs,
            may_call=not step.limit,
        )
        seconds = self.budget.seconds_left(scope)
        try:
            with anyio.move_on_after(max(seconds, LAST_CALL_SECONDS if step.limit else 0)):
                step = replace(step, reply=await call_model(scope, self.model, request))
        except ModelError as error:
            if error.cause != "overflow" or last_try:
                raise
            return replace(step, overflow=True)
        if last_try and step.reply and not step.said and not step.limit:
            give_up(scope, step, STILL_CUT_OFF if step.reply.truncated else STILL_EMPTY)
        return step

    async def _compact(self, turn: Scope, again: bool) -> None:
        scope = turn.child("compaction")
        compacted = await scope.step(
            "compaction", Compacted, lambda: self.compactor.compact(scope, self.history, again)
        )
        self.history.replace(compacted.messages)
        self.dispatcher.log.visible_from = len(self.dispatcher.log.calls)
