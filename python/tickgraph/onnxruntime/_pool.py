"""An InferenceSession may run on many threads at once, and one of tickgraph's serves one at a time."""

import functools
from typing import Any

from .. import Model, Profile, Session


class SessionPool:
    """As many sessions of one model as have ever run at once. They share its weights, plans and threads."""

    def __init__(self, model: Model, options: dict[str, Any]) -> None:
        self._make = functools.partial(Session, model, **options)
        self._all = [self._make()]
        self._idle = self._all.copy()

    def take(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            session = self._make()
            self._all.append(session)
            return session

    def give_back(self, session: Session) -> None:
        self._idle.append(session)

    def profile(self) -> Profile:
        return functools.reduce(Profile.merged, [session.profile() for session in self._all])
