fn main() {
    let sources = ["fill", "scale", "square"].map(|name| format!("../sources/{name}.cu"));
    cc::Build::new().cuda(true).files(sources).compile("kernels");
}
