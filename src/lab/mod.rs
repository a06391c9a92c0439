//! Other questions, asked with the same parts: how time grows, what each factor is worth, and
//! which build changed the speed.

mod bisect;
mod builds;
mod scale;
mod study;

pub use bisect::bisect;
pub use builds::Builds;
pub use scale::scale;
pub use study::study;
