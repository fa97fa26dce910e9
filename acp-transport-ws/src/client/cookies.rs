//! The cookies of one connection. A load balancer's lead back to the server that has it (WS-4).

use std::fmt;

use hyper::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

/// What RFC 6265 asks a client to keep for one domain, at the least.
const MOST: usize = 50;
const MOST_BYTES: usize = 4096;

/// All of a connection's requests go to one URL, so it does not matter which domain or path a cookie is for.
#[derive(Default)]
pub struct Cookies {
    /// Each as `NAME=VALUE`, oldest first.
    pairs: Vec<Vec<u8>>,
}

impl Cookies {
    /// Starts with those in the headers that the user has given.
    pub fn new(given: &HeaderMap) -> Self {
        let pairs = given.get_all(COOKIE).iter().flat_map(parts);
        Self { pairs: pairs.map(<[u8]>::to_vec).collect() }
    }

    /// Keeps those that a response sets, and forgets those that it gives no time.
    pub fn keep(&mut self, response: &HeaderMap) {
        for cookie in response.get_all(SET_COOKIE) {
            let mut parts = parts(cookie);
            let Some(pair) = parts.next().filter(|it| it.len() <= MOST_BYTES) else { continue };
            let Some(end_of_name) = pair.iter().position(|byte| *byte == b'=') else { continue };
            self.pairs.retain(|kept| !kept.starts_with(&pair[..=end_of_name]));
            if !parts.any(|attribute| attribute.eq_ignore_ascii_case(b"max-age=0")) {
                self.pairs.push(pair.to_vec());
            }
        }
        self.pairs.drain(..self.pairs.len().saturating_sub(MOST));
    }

    /// Puts them in a request's headers, in place of any that are there.
    pub fn add_to(&self, request: &mut HeaderMap) {
        request.remove(COOKIE);
        if !self.pairs.is_empty()
            && let Ok(mut cookies) = HeaderValue::from_bytes(&self.pairs.join(&b"; "[..]))
        {
            cookies.set_sensitive(true);
            request.insert(COOKIE, cookies);
        }
    }
}

fn parts(header: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    header.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii)
}

impl fmt::Debug for Cookies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cookies").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: hyper::header::HeaderName, values: &[&str]) -> HeaderMap {
        values.iter().map(|value| (name.clone(), value.parse().unwrap())).collect()
    }

    /// WS-4
    #[test]
    fn a_cookie_is_replaced_or_removed_by_its_name() {
        let mut cookies = Cookies::new(&headers(COOKIE, &["own=1; a=0"]));
        cookies.keep(&headers(SET_COOKIE, &["a=1; Path=/", "ab=2", "b=3", "nameless"]));
        cookies.keep(&headers(SET_COOKIE, &["a=4", "b=; MAX-AGE=0"]));
        let mut request = HeaderMap::new();
        cookies.add_to(&mut request);
        assert_eq!(request[COOKIE], "own=1; ab=2; a=4");
    }
}
