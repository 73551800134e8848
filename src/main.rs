/// glibc's allocator is slow to free on one thread what another allocated, which is most of what happens here.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    evalsieve::main()
}
