//! The shim: a small program that stands in for a compiler, a linker or a workload's launcher.
//!
//! It hands its call to the pgoforge that started the build, and runs what that tells it to. So the
//! tools keep the build's own streams, limits and job server. `build.rs` compiles it apart from the
//! library, so it uses `std` alone.

mod launch;
pub mod wire;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

/// rustc's messages to Cargo come from another thread, and can land inside one of LLVM's lines.
const RUSTC_MESSAGE: &str = "{\"$message_type\"";

fn main() {
    std::process::exit(obey().unwrap_or_else(|error| {
        eprintln!("pgoforge shim: {error}");
        127
    }));
}

fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn obey() -> io::Result<i32> {
    let (me, args) = (env::current_exe()?, Vec::from_iter(env::args_os().skip(1)));
    if me.ends_with("scratch/launch") {
        return launch::run(&args).map(code);
    }
    let socket = wire::at_socket(me.parent().unwrap_or(&me), UnixStream::connect)?;
    wire::send(&socket, &[me.into(), env::current_dir()?.into()])?;
    wire::send(&socket, &args)?;
    wire::send(&socket, &Vec::from_iter(env::vars_os().flat_map(<[OsString; 2]>::from)))?;
    let mut answers = BufReader::new(&socket);
    loop {
        let [verb, stdout, stderr, rest @ ..] = &wire::receive(&mut answers)?[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let first = rest.first().cloned().unwrap_or_default();
        if verb == wire::EXIT {
            io::stdout().write_all(stdout.as_bytes())?;
            io::stderr().write_all(stderr.as_bytes())?;
            return first.to_string_lossy().parse().map_err(io::Error::other);
        }
        let mut tool = Command::new(first);
        tool.args(rest.iter().skip(1));
        tool.envs(wire::receive(&mut answers)?.as_chunks().0.iter().map(|[name, value]| (name, value)));
        let status = if verb == wire::BECOME {
            return Err(tool.args(args).exec());
        } else if verb == wire::INSTEAD {
            return Err(tool.exec());
        } else if verb == wire::SIFT {
            sift(tool, File::create(stderr)?)?
        } else {
            tool.stdout(File::create(stdout)?).stderr(File::create(stderr)?).status()?
        };
        wire::send(&socket, &[code(status).to_string().into()])?;
    }
}

fn sift(mut tool: Command, list: File) -> io::Result<ExitStatus> {
    let (mut child, mut list) = (tool.stderr(Stdio::piped()).spawn()?, BufWriter::new(list));
    for line in BufReader::new(Unhurried(child.stderr.take().expect("piped"))).split(b'\n') {
        let mut line = line?;
        line.push(b'\n');
        let text = str::from_utf8(&line).unwrap_or_default();
        let mut passed_on = &line[..];
        if wire::RAW_COUNTS.iter().any(|start| text.starts_with(start)) {
            passed_on = &line[text.find(RUSTC_MESSAGE).unwrap_or(line.len())..];
            list.write_all(if text.starts_with(wire::RAW_COUNTS[0]) { &line } else { &[] })?;
        }
        io::stderr().write_all(passed_on)?;
    }
    list.flush()?;
    child.wait()
}

/// LLVM writes a few bytes at a time. Waking this process for each would slow the compiler down.
struct Unhurried<R>(R);

impl<R: Read> Read for Unhurried<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if count < buffer.len() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Ok(count)
    }
}
