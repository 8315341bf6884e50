"""The launcher's work while the command runs: passing on signals, keys and output."""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from .linux import init
from .terminal import Terminal

_PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# A shell's `fg` sends no signal to a job that is running, so a job in the background has to look.
_FOREGROUND_POLL_SECONDS = 0.2


class Interrupted(Exception):
    """Ctrl-C ended the command. A shell abandons its loop or script only if this process dies of the signal too."""

    def __init__(self, *, whole_job: bool) -> None:
        self._whole_job = whole_job

    def pass_on(self) -> NoReturn:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # A key that only the sandbox's terminal saw has yet to reach the rest of this job.
        os.kill(0 if self._whole_job else os.getpid(), signal.SIGINT)
        sys.exit(128 + signal.SIGINT)


class Supervisor:
    """The event loop of the launcher, and of `sbx exec`. `channel` leads to `linux/init.py` in the sandbox.

    `status` is the exit status of a command that `sbx exec` started, once that has ended.
    """

    def __init__(self, channel: socket.socket, terminal: Terminal | None) -> None:
        self.status: int | None = None
        self._channel, self._terminal = channel, terminal
        self._suspending = self._got_interrupt = self._died_of_interrupt = False

    def interrupt(self) -> Interrupted | None:
        """The user's Ctrl-C, if that is what the command died of."""
        terminal = self._terminal
        if terminal and self._died_of_interrupt and (terminal.saw_interrupt or self._got_interrupt):
            return Interrupted(whole_job=not self._got_interrupt)
        return None

    def run(self) -> None:
        """Let the command start, and return when the sandbox has ended."""
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (*_PASSED_ON, signal.SIGTSTP, signal.SIGWINCH):
            # What the caller ignores, as nohup does, stays ignored.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        self._tell(init.GO if self._terminal and self._terminal.wanted else init.GO_BEHIND)
        try:
            while self._turn(woken):
                pass
            while self._terminal and self._terminal.show_output():
                pass
        finally:
            if self._terminal:
                self._terminal.release()

    def _turn(self, woken: int) -> bool:
        """Wait for something to happen, and handle it. False once the sandbox has ended."""
        readers, writers, timeout = [woken, self._channel.fileno()], [], None
        if terminal := self._terminal:
            terminal.take()
            readers.append(terminal.master)
            if terminal.unsent:
                writers.append(terminal.master)
            elif terminal.held:
                readers.append(terminal.keyboard)
            elif terminal.wanted:
                timeout = _FOREGROUND_POLL_SECONDS
        readable, writable, _ = select.select(readers, writers, [], timeout)
        if terminal and terminal.master in readable:
            terminal.show_output()
        if terminal and terminal.keyboard in readable:
            terminal.read_keys()
        if terminal and writable:
            terminal.send_keys()
        if woken in readable:
            for number in os.read(woken, 256):
                self._on_signal(number)
        return self._channel.fileno() not in readable or self._on_message()

    def _on_signal(self, number: int) -> None:
        if number != signal.SIGWINCH:
            if number == signal.SIGTSTP:
                self._suspending = True
            elif number == signal.SIGINT:
                self._got_interrupt = True
            self._tell(bytes([number]))
        elif self._terminal:
            self._terminal.resize()

    def _on_message(self) -> bool:
        try:
            message = self._channel.recv(2)
        except ConnectionResetError:
            # The other end closed with a signal unread. The kernel says so once, ahead of the last messages.
            return True
        if len(message) == 2 and message.startswith(init.ENDED):
            self.status = message[1]
        elif message == init.INTERRUPTED:
            self._died_of_interrupt = True
        elif message == init.WANTS_TERMINAL and self._terminal:
            self._terminal.wanted = True
        elif message == init.STOPPED and (self._terminal or self._suspending):
            self._suspend()
        return bool(message)

    def _suspend(self) -> None:
        """The command has stopped, so stop too, that the user's shell may notice. `fg` and `bg` go on from here."""
        if self._terminal:
            self._terminal.show_output()
            self._terminal.release()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        # A Ctrl-Z that only the sandbox's terminal saw has yet to reach the rest of this job.
        os.kill(os.getpid() if self._suspending else 0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        self._suspending = False
        if self._terminal:
            self._terminal.take()
        self._tell(bytes([signal.SIGCONT]))

    def _tell(self, message: bytes) -> None:
        # The sandbox may have just ended, which `_on_message` will notice.
        with suppress(ConnectionError):
            self._channel.send(message)
