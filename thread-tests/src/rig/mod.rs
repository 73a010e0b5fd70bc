//! Every kind of limiter behind one interface, and a record of the calls made to it.

mod recorder;
mod subject;

pub use recorder::{History, Recorder};
pub use subject::{Keys, Setup, Shape, Subject};
