//! The device code of one registration.

use crate::container::{self, Image, Kind};
use crate::{DEFAULT_ARCHITECTURE, Error, Kernels, best_architecture, cubin};

/// Files that link with each other and with nothing else.
#[derive(Clone, Debug, Default)]
pub struct Binary {
    /// Empty if there is no device code.
    pub files: Vec<File>,
    /// Empty if the build made no machine code; [`Binary::resources_for`] can still count.
    pub kernels: Kernels,
}

/// The device code of one source file.
#[derive(Clone, Debug)]
pub struct File {
    /// As nvcc was given it, or empty.
    pub name: String,
    pub ptx: String,
    /// Built with `-rdc`: other files may use its symbols.
    pub relocatable: bool,
    /// 90 for sm_90.
    pub architecture: u32,
    /// False under `-fmad=false`.
    pub fuse_multiply_add: bool,
    pub(crate) assembler_options: Vec<String>,
}

impl Binary {
    /// Reads the fat binary of one file.
    pub fn parse(fat_binary: &[u8]) -> Result<Self, Error> {
        Self::parse_linked(fat_binary, &[fat_binary])
    }

    /// Reads the result of a device link, which has the machine code, and its inputs, which have
    /// the PTX.
    pub fn parse_linked(result: &[u8], inputs: &[&[u8]]) -> Result<Self, Error> {
        let mut files = Vec::new();
        for input in inputs {
            files.extend(File::parse(input)?.filter(|file| !file.is_device_runtime()));
        }
        let Some(first) = files.first() else { return Ok(Self::default()) };
        let kernels = match choose(&container::images(result)?, Kind::Cubin, first.architecture) {
            Some(image) => cubin::kernels(&image.unpack()?, image.architecture)?,
            None => Kernels::new(),
        };
        Ok(Self { files, kernels })
    }
}

impl File {
    fn parse(fat_binary: &[u8]) -> Result<Option<Self>, Error> {
        let images = container::images(fat_binary)?;
        let Some(image) = choose(&images, Kind::Ptx, DEFAULT_ARCHITECTURE) else {
            // The device link of a program without relocatable code leaves an empty cubin.
            for image in images.iter().filter(|image| image.kind != Kind::Ptx) {
                if image.kind == Kind::Other
                    || !cubin::kernels(&image.unpack()?, image.architecture)?.is_empty()
                {
                    return Err(Error::NoPtx(image.architecture));
                }
            }
            return Ok(None);
        };
        let options: Vec<String> =
            image.assembler_options()?.split_whitespace().map(str::to_owned).collect();
        let joined = options.join("=");
        Ok(Some(Self {
            name: image.name()?,
            ptx: String::from_utf8_lossy(&image.unpack()?).trim_end_matches('\0').to_owned(),
            relocatable: options.iter().any(|option| option == "--compile-only"),
            architecture: image.architecture,
            fuse_multiply_add: !joined.contains("-fmad=false"),
            assembler_options: options,
        }))
    }

    /// Whether this is libcudadevrt, whose functions the engines provide.
    fn is_device_runtime(&self) -> bool {
        self.name.is_empty() && self.ptx.contains("__CNPRT_VERSION_NUMBER__")
    }
}

fn choose<'a>(images: &'a [Image<'a>], kind: Kind, gpu: u32) -> Option<&'a Image<'a>> {
    let mut offered = images.iter().filter(|image| image.kind == kind);
    let best = best_architecture(offered.clone().map(|image| image.architecture), gpu)?;
    offered.find(|image| image.architecture == best)
}
