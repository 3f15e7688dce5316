//! The `lanner` command.

fn main() -> std::process::ExitCode {
    // Mesa's Vulkan layer for choosing a display's GPU is of no use here, and prints errors where there is no display.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    lanner_cli::run(std::env::args_os()).into()
}
