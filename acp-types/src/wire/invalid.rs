use std::fmt;

/// Well-formed JSON that does not fit its type. It never holds the value, which may be a secret.
///
/// It is small because every decoded value is moved about in a `Result` with one.
#[derive(Debug)]
pub(crate) struct Invalid(Kind);

#[derive(Debug)]
enum Kind {
    /// The value itself was null. That is how an `Option` is read, so it takes no allocation.
    Null {
        expected: &'static str,
    },
    Other(Box<Fault>),
}

#[derive(Debug)]
struct Fault {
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
        match found {
            "null" => Self(Kind::Null { expected }),
            _ => Self::new(Problem::Mismatch { expected, found }, Vec::new()),
        }
    }

    pub(crate) fn missing() -> Self {
        Self::new(Problem::Missing, Vec::new())
    }

    pub(crate) fn repeated() -> Self {
        Self::new(Problem::Repeated, Vec::new())
    }

    #[cold]
    fn new(problem: Problem, path: Vec<Step>) -> Self {
        Self(Kind::Other(Box::new(Fault { path, problem })))
    }

    pub(crate) fn in_member(self, name: &'static str) -> Self {
        self.within(Step::Member(name))
    }

    pub(crate) fn in_item(self, index: usize) -> Self {
        self.within(Step::Item(index))
    }

    #[cold]
    fn within(self, step: Step) -> Self {
        match self.0 {
            Kind::Null { expected } => Self::new(Problem::null(expected), vec![step]),
            Kind::Other(mut fault) => {
                fault.path.push(step);
                Self(Kind::Other(fault))
            }
        }
    }

    /// Whether the value itself was null, rather than something inside it.
    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        matches!(self.0, Kind::Null { .. })
    }
}

impl Problem {
    fn null(expected: &'static str) -> Self {
        Self::Mismatch { expected, found: "null" }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { path, problem } = match &self.0 {
            Kind::Null { expected } => return Problem::null(expected).fmt(f),
            Kind::Other(fault) => &**fault,
        };
        for (depth, step) in path.iter().rev().enumerate() {
            match step {
                Step::Member(name) if depth == 0 => f.write_str(name)?,
                Step::Member(name) => write!(f, ".{name}")?,
                Step::Item(index) => write!(f, "[{index}]")?,
            }
        }
        if !path.is_empty() {
            f.write_str(": ")?;
        }
        problem.fmt(f)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch { expected, found } => write!(f, "expected {expected}, found {found}"),
            Self::Missing => f.write_str("missing"),
            Self::Repeated => f.write_str("given twice"),
        }
    }
}
