//! One function of a profile, whichever compiler wrote it.

/// A function that ran.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its symbol, or for gcc its file and number where the notes are not at hand.
    pub symbol: String,
    /// The same in every profile of one instrumented build.
    pub id: String,
    /// How a compiler that applies these counts is heard to name them.
    pub fingerprint: String,
    /// Its source file, or the end of that path. LLVM gives it only for a function that is private to the file.
    pub file: Option<String>,
    pub counters: Vec<u64>,
    pub total: u64,
}
