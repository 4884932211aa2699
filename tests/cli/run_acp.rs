//! Agents that speak the Agent Client Protocol. The real ones are in `real_agents`.

use crate::support::*;

/// `turn` is what it does with the prompt. `say TEXT` sends a piece of its message, and `may KIND` asks for permission.
fn acp_agent(tasks: &str, turn: &str) -> Project {
    let project = Project::with_tasks(tasks);
    let script = r#"
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
update() { send '"method":"session/update","params":{"sessionId":"s","update":{'"$1"'}}'; }
say() {
    update '"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}'
    update '"sessionUpdate":"usage_update","used":999,"size":9999'
}
may() {
    update '"sessionUpdate":"tool_call","toolCallId":"c","title":"Use '$1'","kind":"'$1'"'
    send '"id":"q","method":"session/request_permission","params":{"toolCall":{"toolCallId":"c","title":"Use '$1'"},"options":[{"optionId":"ever","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]}'
    read -r reply; echo "$reply" | grep -q '"optionId":"yes"'
}
end() { send '"id":'$id',"result":{"stopReason":"'${1-end_turn}'"'"${2-}"'}'; }
while read -r line; do
    printf '%s\n' "$line" >> "$OUT/received-${CTX_ROLE}"
    id=$(printf '%s\n' "$line" | sed 's/^{"id":\([0-9]*\).*/\1/')
    case $line in
    *'"method":"initialize"'*) send '"id":'$id',"result":{"protocolVersion":1}';;
    *'"method":"session/new"'*) send '"id":'$id',"result":{"sessionId":"s","modes":{"availableModes":[{"id":"auto"},{"id":"ask"}]},"configOptions":[{"id":"m","category":"model"}]}';;
    *'"method":"session/prompt"'*) TURN
    ;;
    *) send '"id":'$id',"result":{}';;
    esac
done"#;
    project.script("../bin/acp", &script.replace("TURN", turn));
    project
}

const WORKS: &str = r#"may edit && echo done > "$CTX_TASK.txt"; say 'SYSTEM_CON'; say 'VERGED'"#;

#[test]
fn it_works_and_judges_and_its_text_may_come_in_pieces() {
    let turn = format!(
        r#"if [ $CTX_ROLE = judge ]; then
    may edit && touch judged; may execute && touch judged
    send '"id":7,"method":"fs/write_text_file","params":{{"path":"judged","content":""}}'; read -r reply; echo "$reply" > $OUT/write
    may read && for n in 1 2 3 4; do say "$n. y"; say 'es: it does\n'; done; end
else
    say '<context-update type=\"lear'; say 'ning\">In pie'; say 'ces</context-update>\n'; {WORKS}
    update '"sessionUpdate":"usage_update","used":1,"size":9,"cost":{{"amount":0.25,"currency":"USD"}}'
    end end_turn ',"usage":{{"totalTokens":2100}}'
fi"#
    );
    let project = acp_agent("- [ ] a\n", &turn);
    project.ctx("run --acp acp --model small").ok().says("verified by model").says("at least $0.25");
    assert_eq!((project.titles("learning"), project.exists("judged")), (vec!["In pieces".into()], false));
    assert_eq!(project.ctx("report --json").json()["tokens"], 2100);
    assert!(project.read("../write").contains("-32601"));
    let [worker, judge] = ["worker", "judge"].map(|role| project.read(&format!("../received-{role}")));
    assert!(worker.contains(r#""configId":"m","value":"small""#) && !worker.contains("set_mode"));
    assert!(judge.contains(r#""modeId":"ask""#));
    let id = project.ctx("report --json").json()["run"].as_str().unwrap().to_owned();
    project.ctx(&format!("session show {id} --iteration 1")).ok().says("· Use edit").never_says("jsonrpc");
}

#[test]
fn it_waits_out_a_limit_and_stands_in_for_another_agent() {
    let limit = r#"send '"id":'$id',"error":{"code":-32603,"message":"Try again in 1s","data":{"errorKind":"rate_limit"}}'"#;
    let project = acp_agent(&checked(&["a"]), &format!("if mkdir $OUT/limit; then {limit}; else {WORKS}; end; fi"));
    project.ctx("run --acp acp").ok().says("usage limit").says("1 attempt").says("cost unknown");

    let project = acp_agent(&checked(&["a"]), &format!("{WORKS}; end"));
    project.agent("echo \"You've hit your usage limit\"; exit 1");
    project.ctx("run --agent-cmd agent --fallback acp:acp").ok().says("with acp:acp");
}

#[test]
fn one_that_fails_hangs_or_speaks_no_protocol_closes_nothing() {
    let logged_out = r#"send '"id":'$id',"error":{"code":-32000,"message":"Authentication required"}'"#;
    for (turn, flags, exit, words) in [
        (logged_out, "", 14, "log in"),
        ("may read; end refusal", "--retries 0", 10, "refused to go on"),
        ("may read; exit 0", "--retries 0", 10, "did not finish its turn"),
        ("echo $$ > $OUT/pid; may read; sleep 600", "--retries 0 --idle-timeout 2s", 10, "timed out"),
        (&format!("{WORKS}; end"), "--max-cost 5", 1, "does not report cost"),
    ] {
        let project = acp_agent(&checked(&["a", "b"]), turn);
        let ran = project.ctx(&format!("run --acp acp {flags}")).says(words);
        assert!(ran.code == exit || (exit == 10 && ran.code == 12), "{ran:?}");
        assert!(project.closed().len() < 2 && !(project.exists("../pid") && project.is_alive("../pid")));
    }
    acp_agent(&checked(&["a"]), "").ctx("run --acp true").exits(14).says("Agent Client Protocol");
}

#[test]
fn it_plans_and_the_accepted_checks_are_tried() {
    let plan = r"## Plan\n- [ ] Old\n  check: `true`\n- [ ] New\n  check: `test -e new || { touch stray; false; }`\n- [ ] Odd\n  check: `true && no-such-tool`\n";
    let project = acp_agent("", &format!("may edit && touch planned; say '{plan}'; end"));
    project.write(".context/config.toml", "gate = \"sh all.sh\"\n");
    project.write("tests/test_old.sh", "");
    project.commit();
    let ran = project.ctx("plan --acp acp --yes Anything").ok();
    ran.says("\"Old\" passes already").says("\"Odd\" cannot run yet").never_says("the check of \"New\"");
    let prompt = project.read("../received-planner");
    assert!(prompt.contains("run with `sh all.sh`") && prompt.contains("tests/test_old.sh"), "{prompt}");
    assert!(!project.exists("stray") && !project.exists("planned"));
}

#[test]
fn the_reason_for_an_empty_reply_of_gemini_is_told() {
    let project = Project::with_tasks(&checked(&["a"]));
    let events = r#"{"type":"error","severity":"error","message":"stopped by a safety filter"}
{"type":"result","status":"error","stats":{}}"#;
    project.script("../bin/gemini", &format!("cat > /dev/null; echo '{events}'"));
    project.ctx("run --tool gemini --no-sandbox").exits(14);
    project.ctx("report").says("safety filter");
}
