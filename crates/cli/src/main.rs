//! The `siftload` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    siftload_cli::main(std::env::args_os().collect()).into()
}
