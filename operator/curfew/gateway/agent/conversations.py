"""Keeps a preset's conversation for a later run, and has the agent go on with that of the run before."""

import re
from collections.abc import Iterator, Sequence
from shlex import join

from curfew.api.codes import OWN_FAILURE, Reason
from curfew.api.wire.handover import CONVERSATIONS_VARIABLE, Conversation
from curfew.gateway.agent.presets import launch_script, write_files
from curfew.gateway.agent.presets.preset import Preset, Prompted
from curfew.gateway.call import Calls
from curfew.rules.agents.base import Settings
from curfew.rules.call.loops import digest
from curfew.rules.run.entries import Conversing

GO_ON = "Go on with the task from where you were stopped."

_SESSION = re.compile(r"\w[\w-]{0,127}", re.ASCII)
_OTHER_WAY = "to run something else in its workspace, give a command after --"
_KEEP = """\
if [[ ${kept} ]]; then
  curfew_own="{own}"
  [[ -L $curfew_own || ! -e $curfew_own ]] || mv "$curfew_own" "$curfew_own.$$"
  mkdir -p "${{curfew_own%/*}}" && ln -sfnT "${kept}" "$curfew_own" || {{
    echo "Curfew: the conversation cannot be kept. Give the agent a home to write to, such as an emptyDir." >&2
    exit {failure}
  }}
  unset {kept}
fi"""
_SHIM = '#!/bin/sh\nexec bash -p {script} {program} "$@"\n'


class NoConversation(Exception):
    """The text says why the earlier one cannot be taken up."""


class Conversations:
    def __init__(self, preset: Preset, calls: Calls) -> None:
        self._preset, self._calls, self._run_state = preset, calls, calls.run_state
        self._resume = calls.plan.resume
        self._has_own_command = bool(self._resume and self._resume.has_own_command)
        # False for a command such as `git diff`, which calls no hook and no model.
        self.expects_the_agent = True

    def command(self, settings: Settings) -> Sequence[str]:
        """What to start in place of the run's command. Raises NoConversation."""
        command = settings.invocation.command
        self.expects_the_agent = not self._has_own_command or any(settings.program in word for word in command)
        if not (earlier := self._to_take_up):
            return command
        if not earlier.session:
            raise NoConversation(f"no hook told which conversation the earlier run had, so it is lost; {_OTHER_WAY}")
        self._preset.is_resuming = True
        return command if settings.position is None else self._resumed(settings, earlier)

    def launch(self, settings: Settings) -> Iterator[str]:
        """Lines of bash that run before the agent's command."""
        preset = self._preset
        yield _KEEP.format(own=preset.conversations, kept=CONVERSATIONS_VARIABLE, failure=OWN_FAILURE)
        if self._to_take_up and settings.position is None:
            shim = _SHIM.format(script=preset.path("resume"), program=settings.program)
            files = {"resume": launch_script(preset, "resume"), f"resuming/{settings.program}": shim}
            write_files(preset.folder, files)
            yield f"export PATH={preset.path('resuming')}:$PATH"

    def start_within_a_script(self, settings: Settings) -> str:
        """Bash that starts the agent, which a script has called by its name."""
        earlier, command = self._to_take_up, settings.invocation.command
        has_task = settings.task_at(self._is_task) is not None or settings.headless_words & set(settings.arguments)
        command = self._resumed(settings, earlier) if earlier and has_task else command
        return f'curfew_own={self._preset.path("resuming")}:\nPATH=${{PATH//"$curfew_own"}}\nexec {join(command)}'

    def prompted(self, hook: Prompted) -> str | None:
        """What the model reads beside the prompt."""
        known, earlier = self._run_state.conversation, self._to_take_up
        if earlier and earlier.session != hook.session:
            why = "the agent began a new conversation in place of the earlier one; start it by its name alone"
            self._calls.stop(Reason.REJECTED, f"{why}, or {_OTHER_WAY}")
            return None
        is_aside = self._has_own_command and self._run_state.earlier_conversation
        if _SESSION.fullmatch(hook.session) and not is_aside and not (known and known.session == hook.session):
            task = known.task_digest if known else _digest(hook.text)
            self._calls.recorder.write(Conversing(conversation=Conversation(session=hook.session, task_digest=task)))
        if not self._resume or self._run_state.was_told_of_earlier_runs:
            return None
        given = None if self._has_own_command else self._resume.input
        unsaid = f"The user adds: {given}" if given and given.strip() not in hook.text else None
        return "\n".join(filter(None, (self._calls.budget.take_notice(), unsaid)))

    @property
    def _to_take_up(self) -> Conversation | None:
        """Until the agent has done so."""
        is_due = not (self._has_own_command or self._run_state.was_told_of_earlier_runs)
        return self._run_state.earlier_conversation if is_due else None

    def _resumed(self, settings: Settings, earlier: Conversation) -> list[str]:
        assert self._resume and earlier.session
        return settings.resumed(earlier.session, self._resume.input or GO_ON, self._is_task)

    def _is_task(self, word: str) -> bool:
        earlier = self._run_state.earlier_conversation
        return bool(earlier and earlier.task_digest == _digest(word))


def _digest(prompt: str) -> str:
    return digest([prompt.strip().encode(errors="replace")])
