use std::fmt;

/// Well-formed JSON that does not fit its type. It never holds the value, which may be a secret.
#[derive(Debug)]
pub(crate) struct Invalid {
    /// Innermost step first.
    path: Vec<Step>,
    problem: Problem,
}

#[derive(Debug)]
enum Step {
    Member(&'static str),
    Item(usize),
}

#[derive(Debug)]
enum Problem {
    Mismatch { expected: &'static str, found: &'static str },
    Missing,
    Repeated,
}

impl Invalid {
    pub(crate) fn mismatch(expected: &'static str, found: &'static str) -> Self {
        Self { path: Vec::new(), problem: Problem::Mismatch { expected, found } }
    }

    pub(crate) fn missing() -> Self {
        Self { path: Vec::new(), problem: Problem::Missing }
    }

    pub(crate) fn repeated() -> Self {
        Self { path: Vec::new(), problem: Problem::Repeated }
    }

    pub(crate) fn in_member(mut self, name: &'static str) -> Self {
        self.path.push(Step::Member(name));
        self
    }

    pub(crate) fn in_item(mut self, index: usize) -> Self {
        self.path.push(Step::Item(index));
        self
    }

    /// Whether the value itself was null, rather than something inside it.
    pub(crate) fn is_null(&self) -> bool {
        self.path.is_empty() && matches!(self.problem, Problem::Mismatch { found: "null", .. })
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.path.iter().rev().enumerate() {
            match step {
                Step::Member(name) if depth == 0 => f.write_str(name)?,
                Step::Member(name) => write!(f, ".{name}")?,
                Step::Item(index) => write!(f, "[{index}]")?,
            }
        }
        if !self.path.is_empty() {
            f.write_str(": ")?;
        }
        match self.problem {
            Problem::Mismatch { expected, found } => {
                write!(f, "expected {expected}, found {found}")
            }
            Problem::Missing => f.write_str("missing"),
            Problem::Repeated => f.write_str("given twice"),
        }
    }
}
