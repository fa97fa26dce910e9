//! Finds the secrets in settings, and blanks them in what is said afterwards.

use std::collections::BTreeSet;
use std::fmt;

use acp_types::{HttpHeader, McpServer, McpServerHttp, McpServerSse, McpServerStdio};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

/// Blanking a shorter value, such as `1`, would garble the text around it.
const SHORTEST_BYTES: usize = 4;
/// From this length on, a user name or a path segment in a URL may be a token.
const TOKEN_BYTES: usize = 16;
/// Bounds the work on a long value, since what is found in it may overlap.
const MOST_FINDS: usize = 32;

/// A name that has one of these anywhere is a secret's.
const SURE_SIGNS: &[&str] = &["secret", "password", "passwd", "passphrase", "webhook"];
/// So is a name with a word that ends in one of these,
const ENDINGS: &[&str] = &["key", "keys", "token", "tokens", "credential", "credentials", "auth"];
/// or with one of these words,
const WORDS: &[&str] = &[
    "authorization",
    "bearer",
    "cookie",
    "cookies",
    "creds",
    "jwt",
    "pass",
    "pat",
    "pw",
    "pwd",
    "sig",
    "signature",
];
/// unless it is a limit such as `MAX_TOKENS`, or ends with one of these, as `AUTH_MODE` does.
const SETTINGS: &[&str] = &[
    "dir", "enabled", "file", "limit", "method", "mode", "name", "path", "prefix", "provider",
    "sock", "type", "url",
];

/// Secrets, in every form in which a program may quote them: plain, escaped, encoded or line by line.
/// It is for text that goes into an error, a log or a recording.
///
/// ```
/// let mut secrets = acp_core::Secrets::default();
/// secrets.find_in_setting("API_KEY", "hush");
/// secrets.find_in_setting("STAGE", "production");
/// assert_eq!(secrets.blank("hush is wrong for production"), "… is wrong for production");
/// ```
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// What takes the place of a secret.
    pub const BLANK: &str = "…";

    /// Adds an MCP server's header values, and what is a secret by its name or its place in a URL.
    pub fn find_in_server(&mut self, server: &McpServer) {
        match server {
            McpServer::Stdio(stdio) => self.find_in_program(stdio),
            McpServer::Http(McpServerHttp { url, headers, .. })
            | McpServer::Sse(McpServerSse { url, headers, .. }) => {
                self.find_in_endpoint(url, headers);
            }
            _ => {}
        }
    }

    /// Adds `value` if `name` is a secret's, such as `GITHUB_TOKEN` or `apiKey`. Otherwise it adds the
    /// secrets within the value, such as the password in a URL.
    pub fn find_in_setting(&mut self, name: &str, value: &str) {
        if Self::is_name_of_one(name) {
            self.add(value);
        }
        self.find_in_urls(value);
        self.find_in_pairs(value);
    }

    /// Whether `name` is a secret's, by its words.
    pub fn is_name_of_one(name: &str) -> bool {
        // The shell's working directory, unlike `MYSQL_PWD`.
        if name == "PWD" {
            return false;
        }
        let (name, snake_case) = (name.to_ascii_lowercase(), snake_case(name));
        let words: Vec<_> = snake_case
            .split(|c: char| !c.is_ascii_alphabetic())
            .filter(|word| !word.is_empty())
            .collect();
        let is_sign =
            |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|it| word.ends_with(it));
        let is_setting =
            words.contains(&"max") || words.last().is_some_and(|last| SETTINGS.contains(last));
        SURE_SIGNS.iter().any(|sign| name.contains(sign))
            || (words.iter().any(is_sign) && !is_setting)
    }

    /// Forgets those that are not kept.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&str) -> bool) {
        self.0.retain(|secret| is_kept(secret));
    }

    /// Whether `text` has one of them.
    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret.as_str()))
    }

    /// `text` with [`BLANK`](Self::BLANK) in place of each secret.
    pub fn blank(&self, text: &str) -> String {
        self.blank_from(text, 0)
    }

    /// The last `bytes` of `text`, blanked. A secret that lies across the cut is blanked too.
    pub fn blank_end(&self, text: &str, bytes: usize) -> String {
        self.blank_from(text, text.ceil_char_boundary(text.len().saturating_sub(bytes)))
    }

    fn blank_from(&self, text: &str, start: usize) -> String {
        // All are found before any is replaced, because they may overlap.
        let mut is_secret = vec![false; text.len()];
        for (at, secret) in self.0.iter().flat_map(|secret| text.match_indices(secret.as_str())) {
            is_secret[at..at + secret.len()].fill(true);
        }
        let (mut blanked, mut at) = (String::new(), start);
        for run in is_secret[start..].chunk_by(bool::eq) {
            blanked.push_str(if run[0] { Self::BLANK } else { &text[at..at + run.len()] });
            at += run.len();
        }
        blanked
    }

    fn find_in_program(&mut self, server: &McpServerStdio) {
        for variable in &server.env {
            self.find_in_setting(&variable.name, &variable.value);
        }
        let mut option = "";
        for argument in &server.args {
            let is_option = argument.starts_with('-');
            self.find_in_setting(if is_option { "" } else { option }, argument);
            let takes_next = is_option && !argument.contains('=') && !argument.starts_with("--no-");
            option = if takes_next { argument } else { "" };
        }
    }

    fn find_in_endpoint(&mut self, url: &str, headers: &[HttpHeader]) {
        for header in headers {
            self.add(&header.value);
            self.find_in_pairs(&header.value);
        }
        self.find_in_urls(url);
        let Ok(url) = Url::parse(url) else { return };
        // A query stands in for headers where a client can set none.
        for pair in url.query().unwrap_or_default().split('&') {
            self.add(pair.split_once('=').map_or(pair, |(_, value)| value));
        }
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            self.add(&BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()));
        }
    }

    /// Finds `scheme://user:password@host`, and a token as the user or in the path. It is not parsed
    /// as a URL, because people leave a `/`, `#` or `@` in a password unescaped.
    fn find_in_urls(&mut self, text: &str) {
        let is_token = |part: &&str| {
            part.len() >= TOKEN_BYTES
                && part.contains(|c: char| c.is_ascii_digit())
                && !part.contains(['.', '/', '@'])
        };
        for url in text.split("://").skip(1).take(MOST_FINDS) {
            let url = url.split(char::is_whitespace).next().unwrap_or_default();
            // The last `@` may be one in the path or query, so each is tried as the login's end.
            for (end, _) in url.match_indices('@').take(MOST_FINDS) {
                let login = &url[..end];
                let (user, password) = login.split_once(':').unwrap_or((login, ""));
                self.add(if (1..SHORTEST_BYTES).contains(&password.len()) {
                    login
                } else {
                    password
                });
                if user.len() >= TOKEN_BYTES && !user.contains('/') {
                    self.add(user);
                }
            }
            let before_query = url.split(['?', '#']).next().unwrap_or_default();
            before_query.split('/').skip(1).filter(is_token).for_each(|token| self.add(token));
        }
    }

    /// Finds `name=value` and `"name": "value"`, as in a query, an option, a connection string or JSON.
    fn find_in_pairs(&mut self, text: &str) {
        const PADDING: [char; 3] = ['"', '\'', ' '];
        let pairs = text.match_indices(['=', ':']).filter(|(at, _)| {
            let before = text[..*at].trim_end_matches(PADDING);
            let mut names = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
            names.next().is_some_and(Self::is_name_of_one)
        });
        for (at, _) in pairs.take(MOST_FINDS) {
            let after = text[at + 1..].trim_start_matches(PADDING);
            let value = after.split(['&', ';', '"', '\'', '\n']).next().unwrap_or_default();
            self.add(value);
            self.add(value.split([' ', ',']).next().unwrap_or_default());
        }
    }

    /// Adds one. A value of less than four bytes is left out, since blanking it would garble any text.
    pub fn add(&mut self, secret: &str) {
        // A log may show a key line by line, and the token of `Bearer TOKEN` may be quoted alone.
        let parts = secret.lines().chain(secret.split_whitespace().next_back()).map(str::trim);
        let is_telling = |part: &str| {
            part.len() >= SHORTEST_BYTES && !matches!(part, "true" | "false" | "Bearer" | "Basic")
        };
        for part in parts.filter(|part| is_telling(part)) {
            let in_json = part.replace('\\', "\\\\").replace('"', "\\\"");
            let forms = [
                part.to_owned(),
                part.escape_debug().to_string(),
                ascii_only(&in_json),
                in_json,
                percent_decode_str(part).decode_utf8_lossy().into_owned(),
                url::form_urlencoded::byte_serialize(part.as_bytes()).collect(),
            ];
            self.0.extend(forms.into_iter().filter(|form| is_telling(form)));
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// JSON text as Python writes it.
fn ascii_only(json: &str) -> String {
    let escape = |unit| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

/// `apiKey` as `api_key`.
fn snake_case(name: &str) -> String {
    let (mut snake_case, mut follows_lowercase) = (String::new(), false);
    for c in name.chars() {
        if follows_lowercase && c.is_ascii_uppercase() {
            snake_case.push('_');
        }
        follows_lowercase = c.is_ascii_lowercase();
        snake_case.push(c.to_ascii_lowercase());
    }
    snake_case
}

#[cfg(test)]
mod tests {
    use acp_types::EnvVariable;

    use super::*;

    fn of(server: &McpServer) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.find_in_server(server);
        secrets
    }

    fn of_variable(name: &str, value: &str) -> Secrets {
        of(&McpServerStdio::new("m", "/m", [], [EnvVariable::new(name, value)]).into())
    }

    /// GAP-21
    #[test]
    fn a_value_is_a_secret_by_its_name() {
        let secret = "API_TOKEN OPENAI_API_KEY apiKey PGPASSWORD DB_PASS MYSQL_PWD GITHUB_PAT \
            AWS_SECRET_ACCESS_KEY SLACK_WEBHOOK_URL BASIC_AUTH API_KEY2 FILE_STORE_TOKEN NAME_COM_KEY \
            dbPass apiKeyValue";
        for name in secret.split(' ') {
            assert_eq!(of_variable(name, "hush").blank("in hush!"), "in …!", "{name}");
        }
        let plain = "NODE_ENV PATH PWD AUTHOR AUTH_MODE MAX_TOKENS TOKEN_FILE KEYBOARD TOKENIZERS \
            maxTokens";
        for name in plain.split(' ') {
            assert_eq!(of_variable(name, "word").blank("in word!"), "in word!", "{name}");
        }
    }

    /// GAP-21
    #[test]
    fn a_secret_is_found_inside_a_plain_value() {
        for (value, blanked) in [
            ("postgres://admin:hush@db/shop", "postgres://admin:…@db/shop"),
            ("redis://:h/u#s@h@db", "redis://:…@db"),
            ("db://me:pw@db", "db://…@db"),
            ("https://0123456789abcdef@logs/1", "https://…@logs/1"),
            ("https://host/s/0123456789abcdef/mcp", "https://host/s/…/mcp"),
            ("https://host/?api_key=hush&stage=test", "https://host/?api_key=…&stage=test"),
            ("Server=main;Pwd=hush;User=admin", "Server=main;Pwd=…;User=admin"),
            (r#"{"Authorization": "Bearer hush"}"#, r#"{"Authorization": "…"}"#),
        ] {
            assert_eq!(of_variable("SOURCE", value).blank(value), blanked);
        }
        assert_eq!(of_variable("DB", "db://a:hu%2Fsh@db").blank("wrong: hu/sh"), "wrong: …");
    }

    /// GAP-21
    #[test]
    fn arguments_headers_and_the_url_hold_secrets() {
        let arguments =
            ["--token", "one1", "--api-key=two2", "--no-auth", "shop", "db://a:three@db"];
        let program = McpServerStdio::new("m", "/m", arguments.map(Into::into), []);
        assert_eq!(of(&program.into()).blank("one1 two2 shop three"), "… … shop …");

        let header = HttpHeader::new("X-Any", "Bearer one1");
        let endpoint = McpServerHttp::new("m", "http://me:two2@host/mcp?k=three", [header]);
        let said = "one1 two2 three bWU6dHdvMg== host";
        assert_eq!(of(&endpoint.into()).blank(said), "… … … … host");
    }

    /// GAP-21
    #[test]
    fn a_secret_is_blanked_however_it_is_quoted_or_cut() {
        let secrets = of_variable("KEY", "hu\"sh/1\nsecond");
        assert_eq!(secrets.blank(r#"hu"sh/1 "hu\"sh/1" hu%22sh%2F1 > second"#), r#"… "…" … > …"#);
        assert_eq!(secrets.blank_end("the second é", 6), "… é");
        assert_eq!(of_variable("KEY", "pä🔑").blank(r#""p\u00e4\ud83d\udd11""#), r#""…""#);
    }
}
