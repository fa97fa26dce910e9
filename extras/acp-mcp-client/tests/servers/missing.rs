//! Sessions in which some servers do not work.

use std::time::Duration;

use acp_mcp_client::Connector;
use acp_testkit::json;

use crate::script::server;
use crate::session::{Session, assert_has};

#[tokio::test]
async fn the_user_is_told_once_of_each_server_that_cannot_be_used() {
    let servers = json!([
        server("good", "hello; list; list"),
        server("m", "echo '``` # no module' >&2; exit 1"),
        server("good", "hello"),
        { "name": "absent", "command": "/no/such/program", "args": [], "env": [] },
        { "name": "legacy", "type": "sse", "url": "http://localhost/", "headers": [] },
    ]);
    assert!(Session::open(Connector::new(), servers.clone()).await.is_err());

    let mut session = Session::open(Connector::new().require_all(false), servers).await.unwrap();
    let said = session.ask("list").await;
    assert_has(&said, "````\nthe MCP server \"m\" failed: it exited (exit status: 1)");
    for part in ["``` # no module\n````\n", "are called \"good\"", "absent", "legacy"] {
        assert_has(&said, part);
    }
    assert!(said.ends_with("\n\ngood.greet;"), "{said}");
    assert_eq!(session.ask("list").await, "good.greet;");
    assert_eq!(session.ask("missing").await, "4");
    assert_has(&session.ask("tool").await, "no module");
}

#[tokio::test]
async fn a_server_that_dies_hangs_or_lists_without_end_leaves_the_others_tools() {
    let endless = r#"hello; tools=$(yes '{"name":"a"},' | head -n 3000 | tr -d '\n')
        while next; do result '{"nextCursor":"c","tools":['$tools'{"name":"a"}]}'; done"#;
    let servers = json!([
        server("dies", "hello; next; exit 9"),
        server("hangs", "hello"),
        server("endless", endless),
        server("good", "hello; list"),
    ]);
    let connector = Connector::new().deadline(Duration::from_secs(4));
    let said = Session::open(connector, servers).await.unwrap().ask("list").await;
    assert_has(&said, r#""dies" failed: it exited (exit status: 9)"#);
    assert_has(&said, r#""hangs" failed: it did not list its tools"#);
    assert_has(&said, r#""endless" failed: it lists more than"#);
    assert!(said.ends_with("\n\ngood.greet;"), "{said}");
}

#[tokio::test]
async fn a_server_that_recovers_is_no_longer_missing() {
    let script = r#"hello; next; refuse '{"code":1,"message":"busy"}'; list"#;
    let mut session = Session::of(server("m", script)).await;
    assert_has(&session.ask("list").await, r#"error: the MCP server "m" failed: busy"#);
    assert_eq!(session.ask("list").await, "m.greet;");
    assert_eq!(session.ask("missing").await, "0");
}
