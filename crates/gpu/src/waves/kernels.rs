//! The kernels that can run from launch records: their table on the device, and their variants.
//!
//! An image has one entry for each of its functions, so a function pointer is nearly an index.

use std::collections::{BTreeMap, BTreeSet};

use warpnest_ir::FuncId;
use warpnest_runtime::{
    Attribute, Check, Image, Kernel, LaunchLimits, Limit, Result, Stream, WARP_SIZE,
};

use crate::codegen::{self, Code, Member, Unsupported};
use crate::driver::memory::{self, Reservation};
use crate::driver::module::Function;
use crate::layout::{self, Environment, KernelEntry, kernel_trait};
use crate::loader::{Budget, Failure, Loader, Variant};
use crate::services::Services;

const MOST_ENTRIES: u64 = 1 << 22;
/// The words of a `Transfer`, which is the built-in kernel's parameter.
const TRANSFER_BYTES: usize = 10 * 8;

/// A kernel gets code of its own for this many block sizes.
const MOST_ROWS: usize = 2;

/// Limits on the members of a worker, which takes long to assemble and must leave room for others.
const WORKER_REGISTERS: u32 = 96;
const WORKER_INSTRUCTIONS: usize = 20_000;
const WORKER_STATIC_SHARED_BYTES: u32 = 24 << 10;

/// A variant of a kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Whole(FuncId),
    /// For blocks that are one row of this many threads.
    Row(FuncId, u32),
    Packed(FuncId),
    Worker,
}

pub struct KernelTable {
    entries: Reservation,
    images: Vec<ImageKernels>,
    environment: Environment,
}

pub struct ImageKernels {
    image: &'static Image,
    environment: Environment,
    /// Those whose address is taken, and those that the host has launched.
    launchable: BTreeMap<FuncId, &'static Kernel>,
    /// Those that a launched kernel leads to.
    members: BTreeMap<FuncId, Result<Member, Unsupported>>,
    in_worker: BTreeSet<FuncId>,
    variants: BTreeMap<Form, Result<Variant, Failure>>,
    stack_bytes: u64,
    /// The limits that the device has, or none if its entries are stale.
    uploaded: Option<Vec<LaunchLimits>>,
}

impl KernelTable {
    pub fn new(stream: Stream, environment: Environment) -> Result<Self> {
        let mut entries = Reservation::new(MOST_ENTRIES * size_of::<KernelEntry>() as u64)?;
        entries.grow_to(size_of::<KernelEntry>() as u64)?;
        let transfer = KernelEntry {
            units: layout::Launch::units(TRANSFER_BYTES) as u32,
            ..KernelEntry::default()
        };
        memory::upload(stream, entries.address, &[transfer])?;
        let environment = Environment { kernels: entries.address, first_kernel: 1, ..environment };
        Ok(Self { entries, images: Vec::new(), environment })
    }

    /// For the kernels of the device runtime itself.
    pub fn environment(&self) -> Environment {
        self.environment
    }

    /// Enters a kernel that the host launches, and gives its index. The device learns of it at the
    /// next [`Self::upload`].
    pub fn enter(&mut self, kernel: &'static Kernel, services: &Services) -> Result<u32> {
        let known = self.images.iter().position(|known| std::ptr::eq(known.image, kernel.image));
        if known.is_none() {
            let kernel_count = kernel.image.program.symbols().functions.len() as u32;
            let environment = Environment { kernel_count, ..self.environment };
            let end = environment.first_kernel + kernel_count;
            self.entries.grow_to(u64::from(end) * size_of::<KernelEntry>() as u64)?;
            self.environment.first_kernel = end;
            services.spans.images.write().insert(environment.first_kernel, kernel.image);
            self.images.push(ImageKernels::new(kernel.image, environment));
        }
        let index = known.unwrap_or(self.images.len() - 1);
        self.images[index].enter(kernel);
        Ok(self.images[index].environment.first_kernel + kernel.id.as_u32())
    }

    /// Queues what has changed. No wave may be planned meanwhile.
    pub fn upload(&mut self, stream: Stream) -> Result {
        self.images.iter_mut().try_for_each(|image| image.upload(stream))
    }

    /// `None` for the built-in kernel.
    pub fn find(&mut self, index: u32) -> Option<(&mut ImageKernels, &'static Kernel)> {
        let image =
            self.images.iter_mut().rfind(|image| image.environment.first_kernel <= index)?;
        let kernel =
            image.image.kernel(FuncId::from_u32(index - image.environment.first_kernel))?;
        Some((image, kernel))
    }
}

impl ImageKernels {
    fn new(image: &'static Image, environment: Environment) -> Self {
        let functions = image.program.symbols().functions.iter();
        let named = functions.filter(|(_, declaration)| declaration.address_taken);
        let launchable = named.filter_map(|(id, _)| Some((id, image.kernel(id)?))).collect();
        let (members, in_worker, variants, stack_bytes, uploaded) = Default::default();
        Self { image, environment, launchable, members, in_worker, variants, stack_bytes, uploaded }
    }

    fn enter(&mut self, root: &'static Kernel) {
        // The limit changes only while the device is idle, and code is made for its value.
        let stack_bytes = self.image.context.limit(Limit::StackSize);
        if self.stack_bytes != stack_bytes {
            *self = Self { stack_bytes, ..Self::new(self.image, self.environment) };
        }
        if self.launchable.insert(root.id, root).is_none() {
            self.uploaded = None;
        }
        let mut wanted = vec![root];
        while let Some(kernel) = wanted.pop() {
            if !self.members.contains_key(&kernel.id) {
                self.add_member(kernel);
                wanted.extend(kernel.usage.children.iter().filter_map(|&id| self.image.kernel(id)));
            }
        }
    }

    fn add_member(&mut self, kernel: &'static Kernel) {
        let member = Member::new(kernel, None);
        if member.as_ref().is_ok_and(|member| self.has_room_in_worker(member)) {
            self.in_worker.insert(kernel.id);
            self.variants.remove(&Form::Worker);
        }
        self.members.insert(kernel.id, member);
        self.uploaded = None;
    }

    fn worker_members(&self) -> impl Iterator<Item = &Member> {
        self.in_worker.iter().filter_map(|id| self.members[id].as_ref().ok())
    }

    fn has_room_in_worker(&self, new: &Member) -> bool {
        let all = || self.worker_members().chain([new]);
        let static_shared = |member: &Member| member.kernel.resources.static_shared_bytes;
        let fuses = |member: &Member| member.kernel.file().fuse_multiply_add;
        // Only the bookkeeping between waves can tell of a grid.
        self.image.context.timeline.is_none()
            && new.traits.suits_worker
            && new.kernel.resources.registers <= WORKER_REGISTERS
            && all().all(|member| fuses(member) == fuses(new))
            && all().map(|member| member.traits.instructions).sum::<usize>() <= WORKER_INSTRUCTIONS
            && all().map(static_shared).sum::<u32>() <= WORKER_STATIC_SHARED_BYTES
    }

    fn upload(&mut self, stream: Stream) -> Result {
        let limits = || self.launchable.values().map(|kernel| kernel.limits());
        if self.uploaded.as_ref().is_some_and(|uploaded| limits().eq(uploaded.iter().copied())) {
            return Ok(());
        }
        self.uploaded = Some(limits().collect());
        let mut entries = vec![KernelEntry::default(); self.environment.kernel_count as usize];
        for (id, kernel) in &self.launchable {
            entries[id.as_u32() as usize] = self.entry(kernel);
        }
        let offset = u64::from(self.environment.first_kernel) * size_of::<KernelEntry>() as u64;
        memory::upload(stream, self.environment.kernels + offset, &entries)
    }

    fn entry(&self, kernel: &Kernel) -> KernelEntry {
        let context = self.image.context;
        let member = self.members.get(&kernel.id).and_then(|member| member.as_ref().ok());
        let is_checked = context.settings.check != Check::Off && member.is_some();
        let traits = [
            (kernel_trait::LAUNCHER, codegen::launches(kernel)),
            (kernel_trait::UPDATES_IN_PLACE, is_checked && kernel.updates_in_place()),
            (kernel_trait::POLLS, member.is_some_and(|member| member.traits.polls)),
            (kernel_trait::IN_WORKER, self.in_worker.contains(&kernel.id)),
        ];
        let threads = |index: usize| (index as u32 + 1) * WARP_SIZE;
        KernelEntry {
            limits: kernel.limits(),
            units: layout::Launch::units(kernel.param_bytes() as usize) as u32,
            traits: layout::flags(traits),
            shared_overhead: kernel.resources.static_shared_bytes
                + context.model.get(Attribute::RESERVED_SHARED_MEMORY_PER_BLOCK),
            attributes: kernel.attributes(),
            blocks_by_warps: std::array::from_fn(|index| {
                context.model.resident_blocks(threads(index), kernel.resources.registers, 0) as u16
            }),
            ..KernelEntry::default()
        }
    }

    pub fn member(&mut self, kernel: &'static Kernel) -> Result<&Member, Unsupported> {
        // A pointer from elsewhere can lead to a kernel that no launched one names.
        let member = self.members.entry(kernel.id).or_insert_with(|| Member::new(kernel, None));
        member.as_ref().map_err(Unsupported::clone)
    }

    /// Whether the kernel has, or may get, a variant for rows of this length.
    pub fn takes_row(&self, kernel: FuncId, threads: u32) -> bool {
        let rows = self.variants.range(Form::Row(kernel, 0)..=Form::Row(kernel, u32::MAX));
        rows.count() < MOST_ROWS || self.variants.contains_key(&Form::Row(kernel, threads))
    }

    /// The form's kernel has been asked for with [`Self::member`].
    pub fn function(
        &mut self,
        loader: &Loader,
        form: Form,
        budget: Budget,
    ) -> Result<Function, Failure> {
        if !self.variants.contains_key(&form) {
            let variant = self.generate(form).map_err(Failure::from).and_then(|code| {
                Ok(Variant::new(loader, code, Some(self.image), self.environment)?)
            });
            self.variants.insert(form, variant);
        }
        let variant = self.variants.get_mut(&form).expect("the variant has just been entered");
        let function =
            variant.as_mut().map_err(|failure| failure.clone())?.function(loader, budget);
        function.inspect_err(|failure| *variant = Err(failure.clone()))
    }

    fn generate(&self, form: Form) -> Result<Code, Unsupported> {
        let member = |id| self.members[&id].as_ref().map_err(Unsupported::clone);
        match form {
            Form::Whole(id) => codegen::wave(member(id)?, false),
            Form::Row(id, threads) => {
                codegen::wave(&Member::new(member(id)?.kernel, Some(threads))?, false)
            }
            Form::Packed(id) => codegen::wave(member(id)?, true),
            Form::Worker => codegen::worker(&self.worker_members().collect::<Vec<_>>()),
        }
    }
}
