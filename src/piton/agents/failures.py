"""Tell a provider's failures apart: a bad login, a quota to wait for, or anything else.

Some arrive as a success: a limit notice, an answer that stops short, a prompt that was cut.
"""

import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from piton.agents.protocol import AgentError

_STATUS = r"(?i)\b(?:status(?: code)?|http|api error)\W{0,3}([45]\d\d)\b"
_AUTH = (
    r"(?i)unauthori[sz]ed|authentication|(?:invalid|incorrect|missing)\W(?:x-)?api\W?key"
    r"|api key is (?:missing|invalid)|not logged in|(?:log|sign) ?in again|run /login"
    r"|token (?:has )?(?:expired|been revoked)"
)
_QUOTA = (
    r"(?i)rate[\W_]?limit|too many requests|usage\Wlimit|quota|overloaded|at capacity|high demand"
    r"|hit your [\w -]{0,20}limit|credit balance is too low"
)
# These look like a quota, and no wait clears them.
_TOO_LARGE = r"(?i)request too large|tokens must be reduced"
_QUOTA_PROJECT = r"(?i)quota project"
# Programs have printed these as if they were the model's answer, and then exited 0.
_NOTICE = (
    r"(?i)(?:claude (?:ai )?usage limit reached|you['’]ve (?:hit|reached) your [\w -]{0,30}limit"
    r"|you['’]re out of extra usage|(?:\d+-hour|weekly|session) limit reached)[^\n]{0,250}"
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# How providers say that a model ended its answer by itself. Any other reason is a failure.
_COMPLETE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
# Tokenizers first split a text into words, numbers and runs of punctuation, and then split further.
_PIECE = r"(?:[^\w\s]|_)?[^\W\d_]+|\d{1,3}|(?:[^\w\s]|_)+"
# Allows for tokenizers that join pieces. Ollama keeps half of a prompt or less.
_TOKENS_PER_PIECE = 0.75
# No model has a context this small, so a lower count is a server's placeholder.
_SMALLEST_CONTEXT = 256


def classify(
    message: str, status: int | None = None, *, retry_at: float | None = None, login: str = ""
) -> AgentError:
    """The error for a provider's message. `login` is the advice for a refused login."""
    if status is None and (found := re.search(_STATUS, message)):
        status = int(found[1])
    if re.search(_TOO_LARGE, message):
        advice = "Waiting cannot help: shorten the prompt, or use a model with a higher limit."
        return AgentError("agent", f"{message.rstrip('. ')}. {advice}")
    if status != 429 and re.search(_QUOTA_PROJECT, message):
        advice = "Run `gcloud auth application-default set-quota-project PROJECT`."
        return AgentError("auth", f"{message.rstrip('. ')}. {advice}")
    if status in (402, 429, 503, 529) or (status != 401 and re.search(_QUOTA, message)):
        return AgentError("quota", message, retry_at or reset_time(message))
    if status in (401, 403) or re.search(_AUTH, message):
        return AgentError("auth", f"{message.rstrip('. ')}. {login}".strip())
    return AgentError("agent", message)


def providers_retry_time(seconds: float, own_backoff: float) -> float | None:
    """The time to retry at, if a program's wait is so long that the provider must have set it.

    A shorter wait is the program's own backoff. Using that would keep Piton's from growing.
    """
    return time.time() + seconds if seconds > own_backoff else None


def refuse_notice(text: str, retry_at: float | None = None) -> None:
    """Raise if an answer is nothing but a usage-limit notice."""
    if re.fullmatch(_NOTICE, text.strip()):
        raise AgentError("quota", text.strip(), retry_at or reset_time(text))


def is_complete(reason: str | None) -> bool:
    """Whether a model that stopped for this reason had finished its answer."""
    return str(reason).lower() in _COMPLETE


def cut_short(reason: str | None, advice: str = "") -> AgentError:
    message = f"the answer was cut short ({reason or 'no reason was given'}). {advice}"
    return AgentError("agent", message.strip())


def refuse_cut_prompt(prompt: str, tokens_read: int) -> None:
    """Raise if the server counted fewer tokens than the prompt must have.

    Ollama drops the part of a prompt that does not fit, and answers as if it had read it all.
    """
    if tokens_read < _SMALLEST_CONTEXT:
        return
    least = int(_TOKENS_PER_PIECE * sum(1 for _ in re.finditer(_PIECE, prompt)))
    if tokens_read < least:
        raise AgentError(
            "agent",
            f"the model read only {tokens_read:,} tokens of a prompt that has at least {least:,}, "
            "so the server dropped the rest. Raise its context size (for Ollama, "
            "OLLAMA_CONTEXT_LENGTH), or shorten the prompt.",
        )


def reset_time(message: str) -> float | None:
    """When a message says that the provider will serve again."""
    if found := re.search(r"\|(\d{10})\b", message):
        return float(found[1])
    if found := re.search(r"(?i)(?:again|retry|resets?) (?:in|after) (\d[\w. ,]*)", message):
        spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[smhd])", found[1].lower())
        if spans:
            return time.time() + sum(float(count) * _SECONDS[unit] for count, unit in spans)
    clock = r"(?i)(?:again|resets?)(?: at)? (1[0-2]|0?[1-9])(?::([0-5]\d))? ?([ap])m(?: \((.+?)\))?"
    if found := re.search(clock, message):
        hour = int(found[1]) % 12 + (12 if found[3].lower() == "p" else 0)
        return _next_time(hour, int(found[2] or 0), found[4])
    return None


def _next_time(hour: int, minute: int, zone: str | None) -> float | None:
    try:
        now = datetime.now(ZoneInfo(zone) if zone else None)
    except (KeyError, ValueError, OSError):
        return None
    then = now.replace(hour=hour, minute=minute, second=0, microsecond=0)
    return (then if then > now else then + timedelta(days=1)).timestamp()
