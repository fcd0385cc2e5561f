//! Errors, sorted by what happens next.

use std::fmt;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// A server is away. Wait, and try again.
    Outage,
    /// Someone else holds a lock. Give way, and try again.
    Busy,
    /// This row or message can never succeed as it is. Park it.
    Refused,
    /// The config and a server disagree. It stops a service that is starting; a running one waits for a fix.
    Setup,
}

#[derive(Clone)]
pub struct Fault {
    pub kind: FaultKind,
    /// The server or the file concerned.
    place: Option<String>,
    message: String,
    /// A server's own words, where they may quote a row. Kept with a parked item, and never logged.
    private: Option<String>,
    /// Its remedy is certain, so a caller's guess would mislead.
    has_remedy: bool,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl fmt::Display) -> Self {
        Self { kind, place: None, message: message.to_string(), private: None, has_remedy: false }
    }

    pub fn outage(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Outage, message)
    }

    pub fn setup(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Setup, message)
    }

    /// A failed handshake, or a certificate that cannot be used.
    pub fn tls(cause: impl fmt::Display) -> Self {
        let remedy = "In the URL, `sslrootcert` must name the PEM file of the authority that signed the \
            server's certificate, and the host must be one that the certificate lists";
        Self::setup(format!("TLS failed: {cause}")).prescribe(remedy)
    }

    /// A database's answer. A refusal's text may quote the row, so only its code is printable.
    pub fn from_server(kind: FaultKind, code: impl fmt::Display, text: &str) -> Self {
        match kind {
            FaultKind::Refused => Self {
                private: Some(text.to_owned()),
                ..Self::new(kind, format!("the database refused a value (error {code})"))
            },
            _ => Self::new(kind, text),
        }
    }

    /// Says where it happened, unless that is known already.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.place.get_or_insert_with(|| place.to_string());
        self
    }

    /// Puts a wider place, such as a job's step, before the one that is known.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.place = Some(self.place.map_or(place.to_string(), |inner| format!("{place}: {inner}")));
        self
    }

    /// The cause and the remedy, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }

    /// Says how to mend it, if it is a mistake in the set-up.
    #[must_use]
    pub fn advise(mut self, remedy: impl fmt::Display) -> Self {
        if self.kind == FaultKind::Setup && !self.has_remedy {
            self.message = format!("{}. {remedy}", self.message.trim_end_matches('.'));
        }
        self
    }

    /// The same, where no other remedy could be right.
    #[must_use]
    pub fn prescribe(self, remedy: impl fmt::Display) -> Self {
        Self { has_remedy: true, ..self.advise(remedy) }
    }

    /// The whole story, which may hold personal data.
    pub fn in_full(&self) -> String {
        match &self.private {
            Some(private) => format!("{self}: {private}"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl std::error::Error for Fault {}
