fn main() -> std::process::ExitCode {
    ctx_loop::main()
}
