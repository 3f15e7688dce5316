//! The `lanner` command.

fn main() -> std::process::ExitCode {
    lanner_cli::run(std::env::args_os()).into()
}
