//! Puts an error and its causes into words.

/// The chain on one line. Many errors both quote their source and return it, and that is said once.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let (mut links, mut said) = (Vec::new(), String::new());
    for cause in error.chain() {
        let shown = cause.to_string();
        // The library's errors escape what they show, so they are compared by their plain message.
        let words = cause.downcast_ref().map_or(&*shown, acp_core::Error::message);
        if !said.contains(words) {
            said += words;
            links.push(shown);
        }
    }
    links.join(": ")
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn each_cause_is_named_once() {
        let quoting = acp_core::Error::from(io::Error::other("disk\tfull"));
        let error = anyhow::Error::from(quoting).context("cannot save");
        assert_eq!(describe(&error), r"cannot save: disk\tfull");

        let silent = acp_core::Error::other("no agent").with_source(io::Error::other("refused"));
        assert_eq!(describe(&silent.into()), "no agent: refused");
    }
}
