//! Servers on stdio, written in `sh`.

use acp_testkit::{Value, json};
use tokio::task::JoinHandle;

/// `next` reads a request into `$line` and `$id`. `result` and `text` answer it.
const FUNCTIONS: &str = r#"
    next() {
        id=
        while [ -z "$id" ]; do
            read -r line || exit
            id=$(printf '%s\n' "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
        done
    }
    result() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
    text() { result '{"content":[{"type":"text","text":"'"$1"'"}]}'; }
    refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":%s}\n' "$id" "$1"; }
    welcome() { result '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"m","version":"1"}}'; }
    hello() { next; welcome; }
    list() { next; result '{"tools":[{"name":"greet","inputSchema":{"type":"object"}}]}'; }
"#;

/// The entry for `mcpServers`. After `script` the server reads on and answers nothing.
pub(crate) fn server(name: &str, script: &str) -> Value {
    let env = json!([
        { "name": "NODE_ENV", "value": "production" },
        { "name": "API_TOKEN", "value": "hush-hush" },
    ]);
    let script = format!("{FUNCTIONS}\n{script}\nwhile :; do next; done");
    json!({ "name": name, "command": "sh", "args": ["-c", script], "env": env })
}

/// The server and a child of it hold a named pipe open, and the task ends when both have.
pub(crate) fn watched(name: &str, script: &str) -> (Value, JoinHandle<()>) {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let entry = server(name, &format!("exec 3> {fifo:?}; sleep 600 & {script}"));
    (entry, tokio::task::spawn_blocking(move || drop((std::fs::read(fifo).unwrap(), folder))))
}
