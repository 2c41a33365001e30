"""The variables that a run keeps from the shell that began it."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from piton.graph.model import Frozen

# Variables that choose an account or a toolchain. Without one, a tool silently uses its default.
SELECTORS = (
    *("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_ENDPOINT_URL", "AZURE_CONFIG_DIR"),
    *("CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_CORE_PROJECT"),
    *("GOOGLE_CLOUD_PROJECT", "KUBECONFIG", "HELM_KUBECONTEXT", "HELM_NAMESPACE", "TF_WORKSPACE"),
    *("GH_HOST", "GH_REPO", "GH_CONFIG_DIR", "JAVA_HOME", "GRADLE_USER_HOME", "MAVEN_HOME"),
    *("ANDROID_HOME", "DEVELOPER_DIR", "SDKROOT", "DOTNET_ROOT", "CARGO_HOME", "RUSTUP_HOME"),
    *("RUSTUP_TOOLCHAIN", "GOPATH", "GOROOT", "GOMODCACHE", "GOTOOLCHAIN", "NVM_DIR", "VOLTA_HOME"),
    *("PNPM_HOME", "PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "RBENV_VERSION", "GEM_HOME"),
    *("GEM_PATH", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_ENV"),
)
# Selectors that only commands get.
DOCKER_SELECTORS = ("DOCKER_HOST", "DOCKER_CONTEXT")
SET, NOT_SET = "(set)", "(not set when the run began)"

_SECRET_NAME = (
    r"(?i)TOKEN(?!S|IZER)|SECRET|PASSW(OR)?D|PASSPHRASE|(API|ACCESS|PRIVATE)KEY"
    r"|(^|_)(KEYS?|PASS|PAT|DSN|COOKIE|CREDENTIALS?)(_|$)|AUTH$"
)
# A name such as TOKEN_FILE holds the path of a secret, not the secret.
_PLACE_NAME = r"(?i)_(FILE|PATH|DIR|SOCK)$"
# A password in a URL, a private key, or the start of a well-known kind of key.
_SECRET_VALUE = (
    r"://[^/\s]*[^/\s]@|PRIVATE KEY-----|(?i:password|token|secret|sig)=|hooks\.slack\.com/"
    r"|^(sk-|[sr]k_live_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ|hf_|npm_)[\w.-]{12}"
)


class Variables(Frozen, frozen=True):
    """The variables stored with a run. Of a secret, only the name is stored."""

    # Names or globs. Every node gets the `values` of these, whoever resumes the run.
    names: tuple[str, ...] = ()
    values: dict[str, str] = {}
    # Secrets, and what looks like one -> whether it was set. They come from the runner's shell.
    secret: dict[str, bool] = {}
    # PATH and the rest of the allowlist, for a runner that a server starts.
    shell: dict[str, str] = {}
    # Those of `values` that came from `--env-file`, and so reach every node.
    from_env_file: tuple[str, ...] = ()

    def over(self, parent: Mapping[str, str]) -> dict[str, str]:
        """`parent`, with the run's variables in place of its own."""
        own = matching(parent, self.names)
        kept = {
            name: value
            for name, value in parent.items()
            if name not in own or name in self.secret or has_secret_name(name)
        }
        return kept | self.values

    def shown(self, names: Collection[str]) -> dict[str, str]:
        """The run's variables that have one of these names or match one of these globs."""
        unset = {name: NOT_SET for name in names if name in self.names and name.isidentifier()}
        known = {name: SET if was else NOT_SET for name, was in self.secret.items()} | self.values
        return dict(sorted((unset | matching(known, {*names, *self.from_env_file})).items()))


def has_secret_name(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name)) and not re.search(_PLACE_NAME, name)


def looks_secret(name: str, value: str) -> bool:
    return has_secret_name(name) or bool(re.search(_SECRET_VALUE, value))


def matching(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The variables that match one of the names or globs."""
    globs = [name for name in names if not name.isidentifier()]
    # Most globs are a prefix and a star, which is far cheaper to test than to compile.
    prefixes = tuple(glob[:-1] for glob in globs if glob[-1:] == "*" and glob[:-1].isidentifier())
    globs = [glob for glob in globs if glob[-1:] != "*" or glob[:-1] not in prefixes]
    return {
        name: value
        for name, value in variables.items()
        if name in names or name.startswith(prefixes) or any(fnmatchcase(name, g) for g in globs)
    }
