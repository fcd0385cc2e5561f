//! Runs a program that prints a delivery.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;

use onefold_model::{Program, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::Refusal;
use crate::ledger::no_room;

/// How much of the end of its standard error is kept with a failure.
const COMPLAINT_BYTES: u64 = 8 << 10;

/// Dropping it ends a program and whatever that has started, such as a script's database client.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails if they have all ended.
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

/// The output goes to a file, since none of it counts until the program has succeeded.
pub async fn output(program: &Program) -> Result<Result<File, Refusal>> {
    let scratch = || tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file))).map_err(no_room);
    let ((stdout, mut output), (stderr, complaint)) = (scratch()?, scratch()?);
    let mut command = Command::new(&program.path);
    command.args(&program.arguments).current_dir(&program.folder).process_group(0);
    let mut child = match command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn() {
        Ok(child) => child,
        Err(cause) => {
            let remedy = "Correct `command`, and let Onefold's user run the program";
            return Ok(Err(Refusal::new(format!("it cannot be started: {cause}"), remedy).in_the_config()));
        }
    };
    let _group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).map(Group);
    let reason = match tokio::time::timeout(program.timeout, child.wait()).await {
        Ok(Ok(status)) if status.success() => return output.rewind().map(|()| Ok(output)).map_err(no_room),
        Ok(Ok(status)) => format!("it ended with {status}"),
        Ok(Err(cause)) => format!("its end is unknown: {cause}"),
        Err(_) => format!("it ran past its `timeout` of {}", humantime::format_duration(program.timeout)),
    };
    let remedy = "Its standard error is kept with this item. It will be run again";
    Ok(Err(Refusal { raw: tail(complaint).map_err(no_room)?, ..Refusal::new(reason, remedy) }))
}

fn tail(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(COMPLAINT_BYTES)))?;
    file.take(COMPLAINT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
