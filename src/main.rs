//! The `toolfunnel` program.

fn main() -> std::process::ExitCode {
    toolfunnel::cli::main()
}
