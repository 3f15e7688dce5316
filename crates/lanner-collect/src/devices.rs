use lanner::{Device, DeviceOptions};

use crate::Result;

/// Opens the devices in a list such as `cuda:0,cuda:2`. `cuda` and `wgpu` stand for all GPUs of that back end, and `auto`
/// for all of the best one.
pub fn open_devices(names: &str, options: &DeviceOptions) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for name in names.split(',') {
        let first = Device::with_options(name, options)?;
        if let Some((backend, _)) = first.name().split_once(':').filter(|_| !name.contains([':', '/'])) {
            let others = lanner::devices().into_iter();
            let others =
                others.filter(|info| info.name.starts_with(backend) && info.name != first.name() && !info.is_software);
            // A card that will not open, such as one that another process owns, is left out.
            devices.extend(others.flat_map(|info| Device::with_options(&info.name, options)));
        }
        devices.push(first);
    }
    devices.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(devices)
}
