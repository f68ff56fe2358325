"""The agent loop: ask the model, run its tool calls, and repeat until it answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from lilith.core.budget import Budget
from lilith.core.errors import Cause, ModelError
from lilith.core.guards import CallLog, Deny, Guard
from lilith.core.history_compaction import Compacted, Compactor, History
from lilith.core.messages import Message, ToolCall, delimit, notice
from lilith.core.model import Model, Request
from lilith.core.model_calls import ModelStep, call_model, give_up
from lilith.core.records import Outcome
from lilith.core.scope import Scope
from lilith.core.tool_dispatch import Dispatcher

MAX_SETBACKS = 2  # useless replies or overflows in a row, before the run fails
LAST_CALL_SECONDS = 120.0
PHASE_LIMIT = "the step budget of this phase"
LAST_CALL = (
    "You have reached {}, and can call no more tools. Give your best answer from what you have "
    "found, in the form that was asked for, and say what is still uncertain. Do not decline."
)
CUT_OFF = (
    "Your last reply ran into the length limit and was discarded, with any tool calls in it. "
    "Think less, write less, and split long arguments over several calls."
)
STEERED = "The user adds this while you work. Follow it from here on."
EMPTY = "Your last reply was empty. Call a tool, or give your answer."
STILL_CUT_OFF = (
    "The model's replies keep running into the length limit. Raise LILITH_MAX_TOKENS and ask again."
)
STILL_EMPTY = "The model's replies keep coming back empty. Try again, or try another model."
UNPRICED = (
    "The cost cap cannot be enforced: the price of {} is unknown. Give it in LILITH_PRICES, as "
    "MODEL=INPUT/OUTPUT in dollars per million tokens."
)


class Steering:
    """The messages that the user sends while a run is going.

    Each is journalled as it is sent, so one that no model has heard yet survives a crash.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.heard = 0  # by the loop that has heard the most
        self.pause: Callable[[], Awaitable[None]] | None = None  # lets a watcher catch up
        self._scope: Scope | None = None
        self._closed = False

    def open(self, scope: Scope) -> None:
        """Attach to a run: load its journalled messages, then journal any sent before it began."""
        early = self.texts
        self._scope = scope
        self.texts = [event.text for event in scope.journal.events if event.kind == "steer"]
        for text in early:
            self.send(text)

    def send(self, text: str) -> bool:
        """Queue a message for the model. Return False if the run has already ended."""
        if self._closed:
            return False
        if self._scope:
            self._scope.event("steer", text)
        self.texts.append(text)
        return True

    def close(self) -> list[str]:
        """Stop taking messages, and return those that came too late to be heard."""
        self._closed = True
        return self.texts[self.heard :]


Reminder = Callable[[Sequence[Message]], str | None]  # asked before each turn, with the history


def _deny_all_tools(call: ToolCall, log: CallLog) -> Deny:
    return Deny("Not run: no more tools can be called.")


@dataclass
class Loop:
    """One context working on one question. `run` may be called again after more is said."""

    scope: Scope
    model: Model
    system: str
    dispatcher: Dispatcher
    budget: Budget
    compactor: Compactor
    history: History = field(default_factory=History)
    reminders: Sequence[Reminder] = ()
    steering: Steering | None = None

    async def say(self, message: Message) -> None:
        """Journal an instruction, and add it to the history."""
        self.history.instruct(await self.scope.next("note").record("note", message))

    async def tell(self, text: str) -> None:
        """Add an instruction that is marked as Lilith's own words."""
        await self.say(Message.user(notice(text)))

    async def run(
        self,
        *,
        turns: int | None = None,
        guards: Sequence[Guard] = (),
        until: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Go on until the model answers, a budget is spent, or `until` holds after a turn.

        `turns` and `guards` are a further budget and further guards, for this phase alone.
        """
        log = self.dispatcher.log
        setbacks: list[ModelStep] = []
        last_turn = None if turns is None else log.turn + turns
        while True:
            log.turn += 1
            turn = self.scope.next("turn")
            is_new = not turn.child("model").is_recorded
            await self._hear_user(turn, is_new)
            phase_over = last_turn is not None and log.turn > last_turn
            step = await self._ask(turn, setbacks, phase_over)
            self.history.add_step(step)
            said = step.said
            if said and said.calls:
                await self._act(turn, said.calls, [_deny_all_tools] if step.limit else guards)
            if step.overflow:
                await self._compact(turn, again=bool(setbacks))
            elif step.limit:
                return self._stopped(step)
            elif said:
                is_done = until() if said.calls else await self._is_final(turn, is_new)
                if is_done:
                    text = said.text.strip()
                    return Outcome("answered", text, text, agent=self.scope.key)
            if said:
                setbacks.clear()
            else:
                setbacks.append(step)

    def _stopped(self, step: ModelStep) -> Outcome:
        """Return the outcome of a loop that has reached a limit."""
        # Without a last call, an attempt's last words are narration, which must get no vote.
        unasked = self.budget.role == "attempt" and not step.reply and not step.notice
        text = "" if unasked else self.history.last_words
        cause: Cause | None = "phase" if step.phase_over else None
        error = f"Stopped at {step.limit}."
        return Outcome("limit", text, text, error, cause, agent=self.scope.key)

    async def _is_final(self, turn: Scope, is_new: bool) -> bool:
        """Return whether an answer stands: it does unless the user has said more meanwhile."""
        is_new = is_new or self._is_last_recorded(turn)
        return not await self._hear_user(turn.child("after"), is_new)

    def _is_last_recorded(self, turn: Scope) -> bool:
        """Return whether an earlier process stopped in this turn, before acting on the answer."""
        own = (key for key in reversed(turn.journal.steps) if key.startswith(self._prefix))
        return next(own, "").startswith(f"{turn.key}/")

    @property
    def _prefix(self) -> str:
        return f"{self.scope.key}/" if self.scope.key else ""

    async def _hear_user(self, scope: Scope, is_new: bool) -> bool:
        """Add the user's new messages to the history, and return whether there were any.

        In a turn that a resume only repeats, just those that the journal has there are added.
        """
        steering = self.steering
        if not steering:
            return False
        if is_new and steering.pause:
            await steering.pause()
        heard = self.history.steering
        before = len(heard)
        may_hear = is_new and scope.recorder.live
        while len(heard) < len(steering.texts):
            place = scope.next("note")
            if not (place.is_recorded or may_hear):
                break
            words = f"{notice(STEERED)}\n{delimit('user_question', steering.texts[len(heard)])}"
            heard.append(await place.record("note", Message.user(words)))
            self.history.add(heard[-1])
        steering.heard = max(steering.heard, len(heard))
        return len(heard) > before

    async def _act(self, turn: Scope, calls: Sequence[ToolCall], guards: Sequence[Guard]) -> None:
        """Run the model's calls, and add their results to the history."""
        steps = await self.dispatcher.run(turn, calls, guards)
        self.history.add(Message("user", tuple(step.result for step in steps)))

    async def _ask(self, turn: Scope, setbacks: list[ModelStep], phase_over: bool) -> ModelStep:
        """Make the turn's model step. It may find the context full or the budget spent instead.

        `setbacks` are the steps just before that gave no usable reply.
        """
        scope = turn.child("model")

        async def act() -> ModelStep:
            if not setbacks and self.compactor.is_due(self.history, self.model):
                return ModelStep(self.model.name, self._notice(None, setbacks), overflow=True)
            step = ModelStep(self.model.name, limit=self.budget.spent(scope, self.dispatcher.log))
            if step.limit and not self.budget.claim_last_call(scope):
                return step
            if phase_over and not step.limit:
                step = replace(step, limit=PHASE_LIMIT, phase_over=True)
            step = replace(step, notice=self._notice(step.limit, setbacks))
            return await self._call(scope, step, last_try=len(setbacks) >= MAX_SETBACKS)

        async with self.budget.calling(scope):
            step = await scope.step(
                "model", ModelStep, act, asked=self.history.digest, charge=lambda step: step.charge
            )
        unpriced = scope.journal.ledger.unpriced
        if unpriced and self.budget.max_cost is not None:
            scope.warn(UNPRICED.format(min(unpriced)))
        return step

    def _notice(self, limit: str | None, setbacks: list[ModelStep]) -> str:
        """Return what the model is told before its turn: reminders, and warnings about limits."""
        lines = [remind(self.history.messages) for remind in self.reminders]
        if setbacks and setbacks[-1].reply:
            lines.append(CUT_OFF if setbacks[-1].reply.truncated else EMPTY)
        if limit:
            lines.append(LAST_CALL.format(limit))
        else:
            lines.append(self.budget.warning(self.dispatcher.log))
        return "\n".join(notice(line) for line in lines if line)

    async def _call(self, scope: Scope, step: ModelStep, last_try: bool) -> ModelStep:
        """Call the model within the time left. On the last try, a useless reply fails the run."""
        request = Request(
            system=self.system,
            messages=[*self.history.messages, *step.messages],
            tools=self.dispatcher.specs,
            may_call=not step.limit,
        )
        seconds = self.budget.seconds_left(scope)
        if step.limit:
            seconds = max(seconds, LAST_CALL_SECONDS)
        try:
            with anyio.move_on_after(max(seconds, 0)):
                step = replace(step, reply=await call_model(scope, self.model, request))
        except ModelError as error:
            if error.cause != "overflow" or last_try:
                raise
            return replace(step, overflow=True)
        if last_try and step.reply and not step.said and not step.limit:
            give_up(scope, step, STILL_CUT_OFF if step.reply.truncated else STILL_EMPTY)
        return step

    async def _compact(self, turn: Scope, again: bool) -> None:
        """Compact the history as a step, and tell the guards that earlier results are gone."""
        scope = turn.child("compaction")
        compacted = await scope.step(
            "compaction", Compacted, lambda: self.compactor.compact(scope, self.history, again)
        )
        self.history.replace(compacted.messages)
        self.history.notes = compacted.notes
        self.dispatcher.log.visible_from = len(self.dispatcher.log.calls)
