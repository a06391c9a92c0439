//! Tar archives: packed so that equal trees give equal bytes, and unpacked within limits.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use bytesize::ByteSize;
use flate2::read::MultiGzDecoder;
use gzp::ZWriter;
use gzp::deflate::Gzip;
use gzp::par::compress::ParCompressBuilder;
use tar::{EntryType, Header};

use super::files;
use crate::error::{At, Result, usage};
use crate::process::{check_interrupt, cores};

/// The most that a source archive may expand to.
pub const SOURCE_LIMIT: ByteSize = ByteSize::gib(16);
const BLOCK: usize = 512 << 10;
const MOST_ENTRIES: usize = 2_000_000;

/// Writes the files and folders under `root` to a `.tar.gz`, with their modes, no owners and one time for all.
pub fn pack(root: &Path, archive: &Path, time: u64) -> Result<()> {
    // Each thread holds a few blocks.
    pack_on(cores().min(16), root, archive, time)
}

/// The stream is compressed in blocks of one size, so its bytes do not depend on the number of `threads`.
fn pack_on(threads: usize, root: &Path, archive: &Path, time: u64) -> Result<()> {
    let file = File::create(archive).at("create", archive)?;
    let compressor = ParCompressBuilder::<Gzip>::new().compression_level(flate2::Compression::default());
    let compressor =
        compressor.buffer_size(BLOCK).and_then(|own| own.num_threads(threads)).expect("neither is 0");
    let mut tar = tar::Builder::new(UntilFailure(Some(compressor.from_writer(file))));
    let packed = files::folders(root).and_then(|mut modes| {
        for name in files::walk(root)? {
            modes.insert(name.clone(), files::mode(&root.join(name))?);
        }
        modes.iter().try_for_each(|(name, mode)| {
            check_interrupt()?;
            append(&mut tar, &root.join(name), (name, *mode), time).at("pack", root.join(name))
        })
    });
    // The compressor is finished on every path, because dropping it would panic on a full disk.
    let ended = tar.finish();
    let written =
        tar.get_mut().0.iter_mut().try_for_each(|own| own.finish().map(drop)).map_err(io::Error::other);
    packed.and(ended.and(written).at("write", archive))
}

/// The compressor panics if it is used after it has failed, as `tar` would use it to end the archive.
struct UntilFailure<W>(Option<W>);

impl<W: io::Write> io::Write for UntilFailure<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes);
        written.inspect_err(|_| self.0 = None)
    }

    /// Only `finish` ends a block early.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append(
    tar: &mut tar::Builder<impl io::Write>,
    path: &Path,
    (name, mode): (&Path, u32),
    time: u64,
) -> io::Result<()> {
    let facts = fs::symlink_metadata(path)?;
    let mut header = Header::new_gnu();
    header.set_mtime(time);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mode(mode);
    if facts.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        return tar.append_link(&mut header, name, fs::read_link(path)?);
    }
    if facts.is_dir() {
        header.set_entry_type(EntryType::Directory);
        header.set_size(0);
        return tar.append_data(&mut header, name.join(""), io::empty());
    }
    header.set_size(facts.len());
    tar.append_data(&mut header, name, File::open(path)?)
}

/// Unpacks `archive` into `folder`. It is gzip unless its name ends in `.tar` or `xz`.
pub fn unpack(archive: &Path, folder: &Path, limit: ByteSize) -> Result<()> {
    let file = BufReader::new(File::open(archive).at("read", archive)?);
    let name = files::name_of(archive).to_lowercase();
    let stream: Box<dyn Read> = match name.rsplit('.').next() {
        Some("tar") => Box::new(file),
        Some("xz" | "txz") => Box::new(lzma_rust2::XzReader::new(file, true)),
        _ => Box::new(MultiGzDecoder::new(file)),
    };
    files::create_folder(folder)?;
    extract(stream, folder, limit)
        .map_err(|error| usage!("could not unpack {}: {}", archive.display(), why(&error)))
}

/// `tar` names the file that it was writing, and keeps the cause beneath that.
fn why(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        return "it is cut short\nCopy or download it again.".into();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map_or_default(ToString::to_string)
}

fn extract(stream: impl Read, folder: &Path, limit: ByteSize) -> io::Result<()> {
    let mut tar = tar::Archive::new(stream);
    let mut total = 0u64;
    for (count, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        total = total.saturating_add(entry.size());
        if total > limit.as_u64() || count >= MOST_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {limit} or {MOST_ENTRIES} files")));
        }
        let name = entry.path()?.into_owned();
        // `unpack_in` also refuses to write through a link that leads outside.
        if !files::stays_inside(&name) || !entry.unpack_in(folder)? {
            return Err(io::Error::other(format!("its entry {} points outside its folder", name.display())));
        }
    }
    // The checksum of a compressed stream comes after the last entry.
    io::copy(&mut tar.into_inner().take(limit.as_u64()), &mut io::sink()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_trees_give_equal_archives_that_unpack_whole() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let numbers: String = (0..200_000).map(|number| format!("{number} ")).collect();
        for (tree, threads) in [("one", 1), ("another", 3)] {
            files::write_program(&at(tree).join("bin/app"), b"app").unwrap();
            files::write(&at(tree).join("numbers"), &numbers).unwrap();
            files::symlink("app".as_ref(), &at(tree).join("bin/alias")).unwrap();
            files::create_folders(&at(tree), &[("var/empty".into(), 0o750)].into()).unwrap();
            files::set_mode(&at(tree).join("numbers"), 0o600).unwrap();
            pack_on(threads, &at(tree), &at(&format!("{tree}.tar.gz")), 0).unwrap();
        }
        assert_eq!(fs::read(at("one.tar.gz")).unwrap(), fs::read(at("another.tar.gz")).unwrap());
        unpack(&at("one.tar.gz"), &at("back"), SOURCE_LIMIT).unwrap();
        assert_eq!(fs::read(at("back/bin/alias")).unwrap(), b"app");
        assert_eq!(fs::read_to_string(at("back/numbers")).unwrap(), numbers);
        assert_eq!(
            ["back/var/empty", "back/numbers"].map(|name| files::mode(&at(name)).unwrap()),
            [0o750, 0o600]
        );
        let whole = fs::read(at("one.tar.gz")).unwrap();
        for length in [5, whole.len() / 2, whole.len() - 4] {
            files::write(&at("cut.tar.gz"), &whole[..length]).unwrap();
            let refusal = unpack(&at("cut.tar.gz"), &at("cut"), SOURCE_LIMIT).unwrap_err();
            assert!(refusal.to_string().contains("cut short"), "{length}: {refusal}");
        }
        files::write(&at("one/more"), numbers.repeat(8)).unwrap();
        let full = pack(&at("one"), "/dev/full".as_ref(), 0).unwrap_err();
        assert!(full.to_string().contains("No space left"), "{full}");
        let refusal = unpack(&at("one.tar.gz"), &at("small"), ByteSize(2)).unwrap_err();
        assert!(refusal.to_string().contains("more than 2 B"), "{refusal}");
    }
}
