use std::time::Duration;

use acp_mcp_client::Connector;
use acp_testkit::json;
use futures_util::future::join_all;

use crate::script::{server, watched};
use crate::session::{Session, assert_has};

/// What comes of a call that `script` answers. The server must still work after it.
async fn outcome(script: &str) -> String {
    let script = format!("hello; next\n{script}\nnext; text again");
    let mut session = Session::of(server("m", &script)).await;
    let said = session.call("tool").await;
    assert_eq!(session.call("tool").await, "again", "{script}");
    said
}

/// SESS-9
#[tokio::test]
async fn a_server_gets_its_environment_and_ends_with_the_session() {
    let (server, ended) = watched("m", "hello; next; text $NODE_ENV");
    let mut session = Session::of(server).await;
    assert_eq!(session.call("greet").await, "production");
    session.client.call("session/close", json!({ "sessionId": session.id })).await;
    ended.await.unwrap();
}

#[tokio::test]
async fn a_tool_runs_unasked_if_the_agent_says_so() {
    let mut session = Session::of(server("m", "hello; next; text seen")).await;
    assert_eq!(session.ask("unasked").await, "seen");
    assert!(session.client.received().iter().any(|it| it["params"]["update"]["name"] == "look"));
}

#[tokio::test]
async fn a_harmless_flaw_in_an_answer_is_repaired() {
    let cases = [
        (r"text 'cut \ud83d'", "cut \u{FFFD}"),
        ("printf 'Working... '; text ok", "ok"),
        (r#"printf '{"level":"info"}'; text ok"#, "ok"),
        (r"printf '\357\273\277%s\r\n' $(text ok)", "ok"),
        (r"printf '\033[2K%s\033[0m\n' $(text ok)", "ok"),
        (r#"id="\"$id\""; text ok"#, "ok"),
        (r#"result '{"tools":[],"content":[{"type":"text","text":"ok"}]}'"#, "ok"),
    ];
    join_all(cases.map(async |(script, said)| assert_eq!(outcome(script).await, said))).await;
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_ends_its_call_with_the_cause() {
    let long = "head -c 17000000 /dev/zero | tr '\\0' x";
    let id_first =
        format!(r#"printf '{{"jsonrpc":"2.0","id":%s,"result":"' $id; {long}; echo '"}}'"#);
    let id_last =
        format!(r#"printf '{{"result":"'; {long}; echo '","jsonrpc":"2.0","id":'$id'}}'"#);
    let cases = [
        (r#"text "$(printf 'caf\351')""#, "it is not UTF-8"),
        (r#"result '{"structuredContent":{"mean":NaN}}'"#, "JSON has no `NaN`"),
        (r#"echo '{"jsonrpc":"2.0","result":[-Infinity],"id":'$id'}'"#, "JSON has no `Infinity`"),
        (
            r"text 'two
lines'",
            "not valid JSON",
        ),
        (r#"echo '{"jsonrpc":"2.0","id":'$id'}'"#, "cannot be read"),
        (r#"result '{"content":7}'"#, "expected a sequence"),
        (r#"result '{"content":['$(yes '{},' | head -n 10000 | tr -d '\n')'{}]}'"#, "10000 items"),
        (r#"result '{"resultType":"input_required"}'"#, "input_required"),
        (r#"id=null; refuse '{"code":-32700,"message":"Parse error"}'"#, "Parse error"),
        (&id_first, "limit of 16 MiB"),
        (&id_last, "limit of 16 MiB"),
    ];
    join_all(cases.map(async |(script, cause)| assert_has(&outcome(script).await, cause))).await;
}

#[tokio::test]
async fn an_answer_may_be_pretty_printed_or_have_its_id_as_a_float() {
    let pretty = r#"text read | sed 's/^{/{\n  /; s/,"/,\n  "/g; s/}$/\n}/'"#;
    for script in [pretty, "id=$id.0; text read"] {
        assert_eq!(outcome(script).await, "read");
    }
}

#[tokio::test]
async fn a_log_line_is_no_answer() {
    let logs = r#"
        printf 'caf\351\n\n[1, 2]\n{nope\n  "jsonrpc": "2.0",\n'
        echo "got $line"
        echo '{"level":"info","id":'$id',"result":"logged"}'
        echo '{"level":"info","sent":'$(text logged)'}'
        echo "sending $(text logged)"
        echo "sending $(text logged | cut -c 1-50)..."
        (id=null; refuse '{"code":-32601,"message":"unknown notification"}')
        text real"#;
    assert_eq!(outcome(logs).await, "real");
}

#[tokio::test]
async fn a_call_ends_when_the_server_dies_and_its_child_holds_the_pipe() {
    let (server, ended) = watched("m", "hello; next; echo out of memory >&2; exit 7");
    let mut session = Session::of(server).await;
    let expected = "error: the MCP server \"m\" failed: it exited (exit status: 7). \
        Its stderr ended with:\n  out of memory";
    assert_eq!(session.call("tool").await, expected);
    assert_eq!(session.call("tool").await, expected);
    ended.await.unwrap();
}

#[tokio::test]
async fn an_answer_just_before_the_exit_counts() {
    let mut session = Session::of(server("m", "hello; next; text bye; exit")).await;
    assert_eq!(session.call("tool").await, "bye");
}

#[tokio::test]
async fn a_flood_that_reads_no_replies_does_not_stop_a_call() {
    let flood = r#"hello; next
        yes '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":0,"progress":1}}
{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}
{"jsonrpc":"2.0","id":"p","method":"ping"}' | head -n 60000
        text done
        echo '{"jsonrpc":"2.0","id":"p","method":"ping"}'
        count=0
        while read -r line; do
            case $line in *tools/call*) break; esac
            count=$((count + 1))
        done
        id=$((id + 1)); text $count"#;
    let mut session = Session::of(server("m", flood)).await;
    assert_eq!(session.call("tool").await, "done");
    // Only the replies that fit the pipe, and a few more, were kept for the 20,000 pings.
    let replies: usize = session.call("tool").await.parse().unwrap();
    assert!((1..10_000).contains(&replies), "{replies}");
}

/// GAP-21
#[tokio::test]
async fn an_error_keeps_its_words_but_not_its_secrets() {
    let words = r#"no table in '$NODE_ENV' for '$API_TOKEN'"#;
    let cases = [
        format!(r#"result '{{"isError":true,"content":[{{"type":"text","text":"{words}"}}]}}'"#),
        format!(r#"refuse '{{"code":1,"message":"failed","data":"{words}"}}'"#),
    ];
    for script in cases {
        assert_has(&outcome(&script).await, "no table in production for …");
    }
}

/// GAP-21
#[tokio::test]
async fn a_failed_start_tells_the_exit_status_and_the_end_of_stderr() {
    let script = r#"yes $API_TOKEN | head -n 20000 >&2; echo "no $NODE_ENV database" >&2; exit 3"#;
    let refusal = Session::refusal(Connector::new(), json!([server("m", script)])).await;
    assert!(refusal.starts_with(r#"the MCP server "m" failed: it exited (exit status: 3)."#));
    assert!(refusal.ends_with("…\n  no production database"), "{refusal}");
    assert!(!refusal.contains("sh\n") && refusal.len() < 4 << 10, "{refusal}");
}

#[tokio::test]
async fn a_server_that_does_not_start_in_time_is_named_and_nothing_is_left() {
    let (good, good_ended) = watched("good", "hello");
    let (mute, mute_ended) = watched("mute", "echo log in first >&2");
    let connector = Connector::new().deadline(Duration::from_secs(2));
    let refusal = Session::refusal(connector, json!([good, mute])).await;
    assert_has(&refusal, r#""mute" failed: it did not start"#);
    assert_has(&refusal, "log in first");
    good_ended.await.and(mute_ended.await).unwrap();
}

#[tokio::test]
async fn each_revision_is_negotiated() {
    let dies_of_the_unknown = r#"next; case $line in *'"initialize"'*) welcome;; *) exit 1; esac"#;
    let old_and_strict = r#"next; case $line in *2024-11-05*) welcome;;
        *) refuse '{"code":-32602,"message":"no","data":{"supported":["2024-11-05"]}}'; esac"#;
    let only_new = r#"next; case $line in
        *server/discover*) result '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}';;
        *) refuse '{"code":-32601,"message":"Method not found"}'; esac"#;
    for (start, revision) in
        [(dies_of_the_unknown, "old"), (old_and_strict, "old"), (only_new, "new")]
    {
        let script =
            format!("{start}; next; case $line in *2026-07-28*) text new;; *) text old; esac");
        assert_eq!(Session::of(server("m", &script)).await.call("tool").await, revision);
    }
}

#[tokio::test]
async fn a_refused_handshake_is_reported_in_the_servers_words() {
    let script = r#"next; case $line in *'"initialize"'*) refuse '{"code":1,"message":"no licence"}';; *) exit; esac"#;
    let refusal = Session::refusal(Connector::new(), json!([server("m", script)])).await;
    assert_eq!(refusal, r#"the MCP server "m" failed: no licence"#);
}

#[tokio::test]
async fn numbers_keep_their_digits_both_ways() {
    let numbers = r#"{"n":[123456789012345678901234567890,1e300,0.10000000000000000001,1.0,-0]}"#;
    let echo = r#"hello; next
        result '{"structuredContent":'$(echo "$line" | sed 's/.*"arguments":\({[^}]*}\).*/\1/')'}'"#;
    let mut session = Session::of(server("m", echo)).await;
    assert_eq!(session.call(&format!("tool {numbers}")).await, numbers);
    assert_has(&session.ask("tool [1]").await, "must be a JSON object");
}

#[tokio::test]
async fn text_covers_embedded_resources() {
    let content = json!([
        { "type": "text", "text": "one" },
        { "type": "resource", "resource": { "uri": "file:///a", "text": "two" } },
        { "type": "image", "data": "AAAA", "mimeType": "image/png" },
        { "type": "hologram" },
    ]);
    let script = format!("result '{}'", json!({ "content": content, "structuredContent": {} }));
    assert_eq!(outcome(&script).await, "one\ntwo");
}

#[tokio::test]
async fn tools_come_from_every_page_with_their_annotations() {
    let script = r#"hello; next
        result '{"nextCursor":"more","tools":[{"name":"a","inputSchema":{},"annotations":{"title":"Look","readOnlyHint":true,"openWorldHint":false}}]}'
        next; case $line in *more*) result '{"tools":[{"name":"b"}]}'; esac"#;
    let described = Session::of(server("m", script)).await.ask("describe").await;
    assert_has(&described, r#"name: "a", title: Some("Look")"#);
    let claims =
        "read_only: Some(true), destructive: None, idempotent: None, open_world: Some(false)";
    assert_has(&described, claims);
    assert_has(&described, r#"name: "b", title: None"#);
}

#[tokio::test]
async fn an_answer_is_found_behind_any_prefix_however_it_is_spaced() {
    let cases = [
        (r#"printf 'Working... '; text ok | sed 's/{/{ /g'"#, "ok"),
        (r#"yes '{"step":1}' | head -n 20 | tr -d '\n'; text ok"#, "ok"),
        (r#"printf '{"cut": "sh'; text ok"#, "ok"),
        (r#"result '{"mean":NaN}' | sed 's/{/{ /g'"#, "JSON has no `NaN`"),
        (r#"printf '{"step":1}'; result '{"mean":NaN}'"#, "JSON has no `NaN`"),
        (r#"echo 'Working... {"jsonrpc":"2.0","result":[NaN],"id":'$id'}'"#, "JSON has no `NaN`"),
    ];
    join_all(cases.map(async |(script, said)| {
        let connector = Connector::new().call_deadline(Duration::from_secs(20));
        let servers = json!([server("m", &format!("hello; next\n{script}"))]);
        assert_has(&Session::open(connector, servers).await.unwrap().call("tool").await, said);
    }))
    .await;
}

#[tokio::test]
async fn a_flaw_in_a_part_of_the_handshake_that_is_not_needed_is_let_pass() {
    for members in [
        r#""capabilities":{"tools":{}},"serverInfo":{"name":"m"}"#,
        r#""capabilities":{"tools":{}}"#,
        r#""capabilities":{"tools":true,"logging":[]},"serverInfo":{"name":"m","version":1}"#,
    ] {
        let script =
            format!(r#"next; result '{{"protocolVersion":"2024-11-05",{members}}}'; list"#);
        assert_eq!(Session::of(server("m", &script)).await.ask("list").await, "m.greet;");
    }
}

#[tokio::test]
async fn an_error_without_an_id_ends_a_call_unless_it_is_about_a_notification() {
    let script = r#"fail() { (id=null; refuse '{"code":-32603,"message":"KeyError"}'); }
        hello; next; fail; sleep 2; text real; next; fail"#;
    let connector = Connector::new().call_deadline(Duration::from_secs(20));
    let mut session = Session::open(connector, json!([server("m", script)])).await.unwrap();
    // The first error follows `notifications/initialized`.
    assert_eq!(session.call("tool").await, "real");
    assert_has(&session.call("tool").await, "KeyError");
}
