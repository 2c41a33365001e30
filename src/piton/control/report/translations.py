"""The report's own words, in English and in Korean. Text between backticks is shown as code."""

LANGUAGES = ("en", "ko")

_WORDS = {
    "title": ("Run {run}", "실행 {run}"),
    "state": ("State", "상태"),
    "goal": ("Goal", "목표"),
    "graph": ("Graph `{name}`, revision {revision}", "그래프 `{name}`, 리비전 {revision}"),
    "workspace": ("Workspace", "작업 공간"),
    "period": ("From {began} to {ended}", "{began}부터 {ended}까지"),
    "outputs": ("Outputs", "출력"),
    "drawing": ("Graph", "그래프"),
    "timeline": ("Timeline", "타임라인"),
    "path": ("Executed path", "실행 경로"),
    "candidates": ("Candidates", "후보"),
    "evidence": ("Evidence", "증거"),
    "changes": ("Changes and external actions", "변경 사항과 외부 작업"),
    "unresolved": ("Skipped or unresolved", "건너뛰었거나 해결되지 않은 노드"),
    "recoveries": ("Recoveries", "복구"),
    "decisions": ("Decisions", "결정"),
    "cost": ("Cost", "비용"),
    "uncertainty": ("Remaining uncertainty", "남은 불확실성"),
    "next": ("What you must do", "해야 할 일"),
    "journal": ("Journal", "저널"),
    "head": ("Head hash, after {seq:,} events:", "이벤트 {seq:,}개를 기록한 뒤의 헤드 해시:"),
    "more": ("{count:,} more are in `--json`.", "나머지 {count:,}개는 `--json`에 있습니다."),
    "nothing": ("Nothing.", "없습니다."),
    # Columns.
    "node": ("Node", "노드"),
    "kind": ("Kind", "종류"),
    "result": ("Result", "결과"),
    "attempts": ("Attempts", "시도"),
    "item": ("Item", "항목"),
    "time": ("Time", "시간"),
    "model": ("Model", "모델"),
    "what": ("What", "내용"),
    "kept": ("Kept in", "보관 위치"),
    "claim": ("Claim", "주장"),
    "tree": ("Git tree checked", "검증한 git 트리"),
    "targets": ("Targets", "대상"),
    "allowed_by": ("Allowed by", "허가한 사람"),
    "why": ("Why", "이유"),
    "by": ("By", "결정한 사람"),
    "when": ("When", "시각"),
    "launches": ("Launches", "실행 횟수"),
    "tokens": ("Tokens", "토큰"),
    "agent": ("Agent", "에이전트"),
    "files": ("Files", "파일"),
    "patch_bytes": ("Patch (bytes)", "패치(바이트)"),
    "score": ("Score", "점수"),
    # Which candidate of a `best_of` won, and why.
    "won": ("won", "선택됨"),
    "won.by": ("`{winner}` won. {why}", "`{winner}` 후보가 선택되었습니다. {why}"),
    "won.none": ("no candidate has won.", "선택된 후보가 없습니다."),
    "won.only": ("It is the only one that passed.", "유일하게 통과했습니다."),
    "won.first": ("It passed first.", "가장 먼저 통과했습니다."),
    "won.smallest": (
        "Of those that passed, its patch is the smallest.",
        "통과한 후보 중 패치가 가장 작습니다.",
    ),
    "won.run": ("Its score is the highest.", "점수가 가장 높습니다."),
    "won.old_tests": (
        "Candidates that fail the old tests were left out.",
        "변경 전 테스트에 실패한 후보는 제외했습니다.",
    ),
    "won.gate": ("The gate chose it.", "게이트가 선택했습니다."),
    "won.person": ("A person chose it.", "사람이 선택했습니다."),
    # Statuses and outcomes.
    "pending": ("pending", "대기"),
    "ready": ("ready", "준비됨"),
    "running": ("running", "실행 중"),
    "waiting": ("waiting", "응답 대기"),
    "passed": ("passed", "통과"),
    "failed": ("failed", "실패"),
    "skipped": ("skipped", "건너뜀"),
    "cancelled": ("cancelled", "취소됨"),
    "done": ("done", "수행됨"),
    "not_done": ("did not happen", "수행되지 않음"),
    "unknown": ("unknown", "알 수 없음"),
    "replaced": ("{status}, replaced", "{status}, 대체됨"),
    "cached": ("{status}, cached from {run}", "{status}, {run}의 캐시 사용"),
    "round": (" (round {round})", " ({round}회차)"),
    "exit": ("exit {code}", "종료 코드 {code}"),
    "bytes": ("{size:,} bytes, SHA-256", "{size:,}바이트, SHA-256"),
    "fact.verify": ("verification", "검증"),
    "fact.criterion": ("criterion", "완료 기준"),
    "fact.check": ("check", "검사"),
    "fact.old_tests": ("passes the old tests", "변경 전 테스트 통과"),
    "fact.fails_before": ("check on the old code", "변경 전 코드의 검사"),
    "fact.file": ("file", "파일"),
    "fact.handoff": ("handoff", "인계 문서"),
    "fact.content": ("answer file", "답변 파일"),
    "change.files": (" changed {files}.", " 노드가 변경한 파일: {files}."),
    "change.other": (
        "These files were last changed by something that leaves no patch, such as a command "
        "without `writes`. This is their net change since the run began.",
        "다음 파일은 `writes`가 없는 명령처럼 패치를 남기지 않는 작업이 마지막으로 "
        "변경했습니다. 실행 시작 이후의 최종 변경 내용입니다.",
    ),
    "change.none": (
        " changed nothing in its scope.",
        " 노드는 범위 안의 파일을 바꾸지 않았습니다.",
    ),
    "change.outside": (" Outside its scope: {files}.", " 범위 밖의 변경: {files}."),
    "change.unmerged": (" Not merged; kept at `{ref}`.", " 병합되지 않았고 `{ref}`에 있습니다."),
    "run_files": ("The run's own files", "실행에 보관된 파일"),
    "change.patch": (" Patch: ", " 패치: "),
    "cost.least": ("unknown (at least ${usd})", "알 수 없음 (최소 ${usd})"),
    "cost.total": (
        "Cost: {cost}. Tokens: {tokens:,}. Working time: {time}.",
        "비용: {cost}. 토큰: {tokens:,}. 작업 시간: {time}.",
    ),
    "cost.path": ("The critical path: {parts}.", "임계 경로: {parts}."),
    "phase.work": ("{time} of work", "작업 {time}"),
    "phase.answer": ("{time} waiting for answers", "응답 대기 {time}"),
    "phase.timer": ("{time} in wait nodes", "wait 노드의 대기 {time}"),
    "phase.queue": ("{time} queued", "대기열 {time}"),
    "phase.backoff": ("{time} in backoff", "재시도 대기 {time}"),
    "phase.stopped": ("{time} paused, blocked or failed", "일시 정지·차단·실패 상태 {time}"),
    "phase.downtime": ("{time} with no runner", "러너 없음 {time}"),
    "cost.limits": ("Limits: {limits}.", "한도: {limits}."),
    # Why a node has not passed.
    "why.condition": ("Its condition was false: `{condition}`", "조건이 거짓입니다: `{condition}`"),
    "why.verdict": ("`{node}` answered {verdict}.", "`{node}` 노드의 판정이 {verdict}입니다."),
    "why.cause": ("Because of `{node}` ({status}).", "`{node}` 노드({status}) 때문입니다."),
    "why.tolerated": ("Does not fail the run: {failure}", "실행을 실패시키지는 않음: {failure}"),
    "why.pending": ("Its needs have not ended.", "선행 노드가 끝나지 않았습니다."),
    "why.ready": ("It has not been started.", "아직 시작되지 않았습니다."),
    "why.running": ("It has not ended.", "아직 끝나지 않았습니다."),
    "why.cancelled": ("The run was stopped first.", "실행이 먼저 중단되었습니다."),
    "wait.approval": ("It needs approval.", "승인이 필요합니다."),
    "wait.turn": ("It is the caller's turn.", "호출자가 작업할 차례입니다."),
    "wait.question": ("The agent asks:", "에이전트의 질문:"),
    "wait.ask": ("It asks:", "질문:"),
    "wait.time": ("It waits until {time}.", "{time}까지 기다립니다."),
    "wait.check": (
        "It waits for its check to pass, and tries again at {time}:",
        "검사가 통과하기를 기다리며 {time}에 다시 시도합니다:",
    ),
    "wait.signal": ("It waits for a signal.", "신호를 기다립니다."),
    "wait.verdict": ("The gate could not judge:", "게이트가 판정하지 못했습니다:"),
    "wait.reconcile": ("Its effect is in doubt.", "수행 여부가 불확실합니다."),
    "wait.conflict": ("Its work could not be merged:", "작업을 병합하지 못했습니다:"),
    "wait.repair": ("It is under repair:", "수리 중입니다:"),
    # Recoveries.
    "again.attempt": ("tried again", "다시 시도"),
    "again.repair": ("repair", "수리"),
    "again.loop": ("sent the work back", "작업을 되돌려 보냄"),
    "again.quota": ("waited for its provider", "제공자의 한도 때문에 대기"),
    "again.interrupted": ("resumed after an interruption", "중단 후 재개"),
    "again.lost": ("resumed after it was lost", "유실 후 재개"),
    "again.reconcile": ("reconciled", "수행 여부 확인"),
    "again.proof": ("verified again after a later change", "이후 변경 때문에 다시 검증"),
    "again.recheck": ("checked again after a change outside the run", "외부 변경 때문에 다시 검사"),
    "again.ask": ("asked again after a change outside the run", "외부 변경 때문에 다시 요청"),
    "again.retry": ("retried on request", "요청에 따라 재시도"),
    # Doubts.
    "doubt.unfinished": (
        "The run has not ended, so all of this may change.",
        "실행이 끝나지 않았으므로 내용이 바뀔 수 있습니다.",
    ),
    "doubt.partial": (
        "The run is partial: `--only` limited it to {nodes} and what comes before.",
        "부분 실행입니다. `--only`로 {nodes} 및 그 선행 노드만 실행했습니다.",
    ),
    "doubt.no_proof": (
        "The graph has no `verify` node and no `criteria`, so nothing proves its goal.",
        "그래프에 `verify` 노드도 `criteria`도 없어 목표 달성이 입증되지 않았습니다.",
    ),
    "doubt.unchecked_claim": (
        "No check, command or gate has confirmed the answer of {nodes}.",
        "어떤 검사, 명령, 게이트도 다음 노드의 답변을 확인하지 않았습니다: {nodes}.",
    ),
    "doubt.by_hand": (
        "{person} took {nodes} over and worked on it by hand.",
        "{person} 님이 다음 노드를 넘겨받아 직접 작업했습니다: {nodes}.",
    ),
    "doubt.retold": (
        "{nodes} could not continue the earlier conversation, and got its prompt and answer.",
        "이전 대화를 이어갈 수 없어 그 프롬프트와 답변만 전달받은 노드: {nodes}.",
    ),
    "again.fallback": (
        "Its agent was out of quota, so another took the work",
        "에이전트의 할당량이 소진되어 다른 에이전트가 작업을 맡음",
    ),
    "doubt.judged": (
        "The proof is a judgement by {nodes}, with no command behind it.",
        "증명이 명령의 결과가 아니라 다음 노드의 판단에만 의존합니다: {nodes}.",
    ),
    "doubt.overruled": (
        "The work was not accepted by {nodes}. A person overruled that verdict.",
        "{nodes} 노드는 작업을 수락하지 않았지만 사람이 그 판정을 뒤집었습니다.",
    ),
    "doubt.defaulted": (
        "Nobody answered {nodes} in time, so the default was taken.",
        "{nodes} 노드의 질문에 제때 답한 사람이 없어 기본값을 사용했습니다.",
    ),
    "doubt.stale_proof": (
        "Files changed after {nodes} had verified them.",
        "{nodes} 노드가 검증한 뒤에 파일이 변경되었습니다.",
    ),
    "doubt.stale_gate": (
        "Files changed outside the run after the verdict of {nodes}, which did not see them.",
        "{nodes} 노드가 판정한 뒤에 실행 외부에서 파일이 변경되었습니다.",
    ),
    "doubt.outside": (
        "These changed during the run, but not by any of its nodes: {files}.",
        "실행 중에 바뀌었지만 어느 노드의 작업도 아닌 파일: {files}.",
    ),
    "doubt.no_change": (
        "Git shows no file changed by {nodes}.",
        "git에는 다음 노드가 변경한 파일이 없습니다: {nodes}.",
    ),
    "doubt.unchecked_scope": (
        "Without git, the changes of {nodes} were neither recorded nor held to a scope.",
        "git을 쓸 수 없어 다음 노드의 변경 사항과 범위를 확인하지 못했습니다: {nodes}.",
    ),
    "doubt.unmerged": (
        "The work of {nodes} has not been merged.",
        "다음 노드의 작업이 병합되지 않았습니다: {nodes}.",
    ),
    "doubt.some": (
        "The run went on without {nodes}, which failed, because a later node has `join: some`.",
        "{nodes} 노드가 실패했지만, 뒤의 노드에 `join: some`이 있어 실행을 계속했습니다.",
    ),
    "doubt.tolerated": (
        "Optional work failed: {nodes}.",
        "선택 사항인 노드가 실패했습니다: {nodes}.",
    ),
    "doubt.effect": (
        "These did not pass, but may have had their effect: {nodes}.",
        "통과하지 못했지만 이미 효과가 발생했을 수 있는 노드: {nodes}.",
    ),
    "doubt.left_behind": (
        "{nodes} made {files} in a worktree, and its checks saw them there. They were not merged, "
        "because git ignores them or they are empty folders. To keep an ignored file, name it "
        "in `produces`.",
        "{nodes} 노드가 워크트리에 만들었고 검사에도 쓰였지만, git이 무시하는 파일이거나 "
        "빈 폴더여서 병합되지 않은 경로: {files}. "
        "무시되는 파일을 남기려면 `produces`에 그 경로를 적으세요.",
    ),
    "doubt.overwritten": (
        "{nodes} changed or deleted lines that you had not committed. Give one of these to "
        "`git show` to see that file as it was: {files}.",
        "{nodes} 노드가 커밋되지 않은 줄을 바꾸거나 지웠습니다. "
        "다음을 `git show`에 넘기면 원래 파일을 볼 수 있습니다: {files}.",
    ),
    "doubt.uncommitted": (
        "The run's checks saw your uncommitted changes to {files}, which its branch lacks. "
        "To test the branch alone, set `workspace.base` to `HEAD`.",
        "검사에는 쓰였지만 실행의 브랜치에는 없는, 커밋되지 않은 변경: {files}. "
        "브랜치만 검사하려면 `workspace.base`를 `HEAD`로 설정하세요.",
    ),
    "doubt.git": (
        "The branches or stash of your repository changed while {nodes} worked: {files}. "
        "Agents are told to leave them alone, so check this if it was not you.",
        "{nodes} 노드가 작업하는 동안 저장소의 브랜치나 스태시가 바뀌었습니다: {files}. "
        "에이전트는 이를 건드리지 않도록 지시받으므로, 직접 바꾼 것이 아니라면 확인하세요.",
    ),
    "doubt.unattributed": (
        "Nobody is known to have changed {files}, but it happened while {nodes} worked.",
        "{nodes} 노드가 작업하는 동안 바뀌었지만 누가 바꿨는지 알 수 없는 파일: {files}.",
    ),
    "doubt.weakened_tests": (
        "Tests were deleted, lost lines or were marked as skipped by {nodes}: {files}.",
        "{nodes} 노드가 삭제하거나 줄을 없애거나 건너뛰도록 표시한 테스트: {files}.",
    ),
    "doubt.test_config": (
        "The way that tests are run was changed by {nodes}: {files}.",
        "{nodes} 노드가 테스트 실행 방식을 바꾼 파일: {files}.",
    ),
    "doubt.old_tests": (
        "The work of {nodes} was not shown to pass these tests as they were: {files}.",
        "{nodes} 노드의 작업이 변경 전 테스트를 통과하는지 입증되지 않았습니다: {files}.",
    ),
    "doubt.left_by_checks": (
        "The checks of {nodes} left {files}, which is in no patch. Have git ignore such files.",
        "{nodes} 노드의 검사가 남긴 파일은 패치에 없습니다. git이 무시하게 하세요: {files}.",
    ),
    "doubt.changed_evidence": (
        "Evidence of {nodes} has changed or gone since it was recorded: {files}.",
        "{nodes} 노드의 증거가 기록된 뒤에 바뀌었거나 사라졌습니다: {files}.",
    ),
    "doubt.cost": (
        "Some agents did not report their cost.",
        "일부 에이전트가 비용을 보고하지 않았습니다.",
    ),
    "doubt.cost_cap": (
        "Some agents did not report their cost, so `limits.cost_usd` does not hold them.",
        "일부 에이전트가 비용을 보고하지 않아 `limits.cost_usd`가 적용되지 않았습니다.",
    ),
    "doubt.imported": (
        "Earlier results came from `{source}`. Piton did not see them made.",
        "앞선 결과는 `{source}`에서 가져온 것으로, Piton이 직접 확인하지 않았습니다.",
    ),
    "doubt.salvaged": (
        "The run was salvaged from `{source}`, and part of its record is missing.",
        "`{source}`에서 복구한 실행이며 기록 일부가 없습니다.",
    ),
    # Things to do.
    "do.approval": ("Approve or deny {nodes}.", "{nodes} 노드를 승인하거나 거부하세요."),
    "do.turn": (
        "Do the work of {nodes}, which `piton next` shows, and hand it in.",
        "`piton next`가 보여 주는 {nodes} 노드의 작업을 마친 뒤 제출하세요.",
    ),
    "do.question": ("Answer the question of {nodes}.", "{nodes} 노드의 질문에 답하세요."),
    "do.signal": ("Send the signal that {nodes} waits for.", "{nodes} 노드에 신호를 보내세요."),
    "do.revise": (
        "To give the work that {nodes} refused one more round, say what should change.",
        "{nodes} 노드가 거부한 작업을 한 번 더 진행하려면 무엇을 바꿀지 알려 주세요.",
    ),
    "do.overrule": (
        "If the verdict of {nodes} is wrong, overrule it.",
        "{nodes} 노드의 판정이 틀렸다면 그 판정을 뒤집으세요.",
    ),
    "do.verdict": (
        "Give {nodes} what it lacks to judge.",
        "{nodes} 노드가 판정하는 데 필요한 것을 알려 주세요.",
    ),
    "do.reconcile": (
        "Find out whether {nodes} had its effect, and say so.",
        "{nodes} 노드의 작업이 실제로 수행되었는지 확인하고 알려 주세요.",
    ),
    "do.conflict": (
        "Merge the work of {nodes} by hand, or have it done again.",
        "{nodes} 노드의 작업을 직접 병합하거나 다시 실행하세요.",
    ),
    "do.branch": ("Take the work from the run's branch.", "실행 브랜치의 작업을 병합하세요."),
    "do.wait": ("Wait for the run.", "실행이 끝나기를 기다리세요."),
    "do.resume": ("Resume the run.", "실행을 재개하세요."),
    "do.quota": (
        "Resume the run once the provider's quota has reset.",
        "제공자의 사용 한도가 초기화되면 실행을 재개하세요.",
    ),
    "do.brief": ("Agree on a brief, or waive it.", "브리프에 합의하거나 생략을 결정하세요."),
    "do.budget": ("Raise the limit that is spent.", "소진된 한도를 올리세요."),
    "do.login": (
        "Mend the login or key of {nodes}, then retry.",
        "{nodes} 노드의 로그인이나 키를 바로잡은 뒤 재시도하세요.",
    ),
    "do.mend": (
        "Mend what made {nodes} fail and retry, or amend the graph.",
        "{nodes} 노드의 실패 원인을 해결하고 재시도하거나 그래프를 수정하세요.",
    ),
    "do.retries": (
        "`limits.retries` allows no more tries of {nodes}. Raise it and retry, or amend the graph.",
        "{nodes} 노드가 `limits.retries`를 소진했습니다. "
        "한도를 올리고 재시도하거나 그래프를 수정하세요.",
    ),
    "do.retry": ("Retry the run, or amend the graph.", "재시도하거나 그래프를 수정하세요."),
}


class Words:
    """The phrases of one language. Any but Korean gets the English ones."""

    def __init__(self, language: str) -> None:
        self.language = "ko" if language.lower().replace("_", "-").split("-")[0] == "ko" else "en"

    def __call__(self, key: str, /, **values: object) -> str:
        return _WORDS[key][LANGUAGES.index(self.language)].format(**values)
