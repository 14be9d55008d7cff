"""The calls of Mattermost's API that a post takes."""

import zlib
from collections.abc import Collection
from typing import Any

import httpx

from checkmill.settings import MattermostSettings
from checkmill.targets.channels.base import DeliveryError, RefusedError
from checkmill.targets.channels.people import Letter
from checkmill.targets.clients.http import connected, failure_for
from checkmill.targets.templates import one_line

_LONGEST_POST, _LONGEST_ON_OLD_SERVERS = 16_383, 4000
_LEAST_WORTH_CUTTING = 2000
_NOT_MATTERMOST = "the answer is not Mattermost's; check mattermost.host"


def post(settings: MattermostSettings, message_id: str, letter: Letter, recipient: str) -> Letter:
    """The answer is the letter as far as the server took it."""
    token = settings.token.get_secret_value().strip()
    with connected("Mattermost", {"Authorization": f"Bearer {token}"}) as client:
        client.base_url = httpx.URL(f"{'' if '://' in settings.host else 'https://'}{settings.host.rstrip('/')}/api/v4")
        try:
            return _Session(client, token).post(message_id, letter, recipient)
        except (ValueError, LookupError, TypeError):
            raise DeliveryError(_NOT_MATTERMOST) from None


class _Session:
    def __init__(self, client: httpx.Client, token: str) -> None:
        self._client, self._token = client, token
        me = self._call("GET", "users/me", expecting=(404,))
        if not me.is_success:
            raise DeliveryError(_NOT_MATTERMOST)
        self._user_id = me.json()["id"]

    def post(self, message_id: str, letter: Letter, recipient: str) -> Letter:
        name = recipient[1:].lower()
        channel_id = self._direct_channel(name) if recipient.startswith("@") else self._team_channel(name)
        letter, file_ids = self._upload(letter, channel_id)
        # The server drops a repeat of this id for half a minute, which covers a retry after a lost answer.
        pending_id = f"{self._user_id}:{zlib.crc32(f'{message_id}{recipient}'.encode())}"
        fields = {"channel_id": channel_id, "file_ids": file_ids, "pending_post_id": pending_id}
        text = letter.markdown(_LONGEST_POST)
        may_be_too_long = (400,) if len(text) > _LONGEST_ON_OLD_SERVERS else ()
        if not self._call("POST", "posts", may_be_too_long, json=fields | {"message": text}).is_success:
            self._call("POST", "posts", json=fields | {"message": letter.markdown(_LONGEST_ON_OLD_SERVERS)})
        return letter

    def _direct_channel(self, username: str) -> str:
        user = self._call("GET", f"users/username/{username}", (404,))
        if not user.is_success:
            raise RefusedError(f"Mattermost has no user @{username}")
        return str(self._call("POST", "channels/direct", json=[self._user_id, user.json()["id"]]).json()["id"])

    def _team_channel(self, name: str) -> str:
        wanted_team, _, channel = name.rpartition("/")
        teams = [team for team in self._call("GET", "users/me/teams").json() if wanted_team in ("", team["name"])]
        answers = {
            team["name"]: self._call("GET", f"teams/{team['id']}/channels/name/{channel}", (403, 404)) for team in teams
        }
        found = {team: str(answer.json()["id"]) for team, answer in answers.items() if answer.is_success}
        if not found:
            raise RefusedError(f"Mattermost has no channel #{name} that the token's user can see")
        if len(found) > 1:
            raise RefusedError(
                f"#{name} is in several teams; write one of {', '.join(f'#{team}/{name}' for team in found)}"
            )
        return next(iter(found.values()))

    def _upload(self, letter: Letter, channel_id: str) -> tuple[Letter, list[str]]:
        """The letter as far as the server takes its attachments, and their ids."""
        while letter.attachments:
            files = [("files", (each.name, each.content, "text/tab-separated-values")) for each in letter.attachments]
            answer = self._call("POST", "files", (403, 413, 501), data={"channel_id": channel_id}, files=files)
            if answer.is_success:
                return letter, [info["id"] for info in answer.json()["file_infos"]]
            if answer.status_code == 413 and letter.attached_bytes > _LEAST_WORTH_CUTTING:
                letter = letter.within(letter.attached_bytes // 2)
            else:
                letter = letter.without_attachments("the server does not take them")
        return letter, []

    def _call(self, method: str, path: str, expecting: Collection[int] = (), **content: Any) -> httpx.Response:
        """Raises for any failure but those that the caller is `expecting`."""
        answer = self._client.request(method, path, **content)
        status = answer.status_code
        if answer.is_success or status in expecting:
            return answer
        if status == 401:
            raise DeliveryError("Mattermost refused the login (401); check mattermost.token")
        try:
            said = f": {one_line(answer.json()['message']).replace(self._token, '***')[:200]}"
        except (ValueError, LookupError, TypeError):
            said = ""
        reason = f"Mattermost answered {status} to {method} /{path}{said}"
        if status == 403 and path == "posts" and said:
            raise RefusedError(reason)
        raise failure_for(status, reason, answer.headers.get("Retry-After"))
