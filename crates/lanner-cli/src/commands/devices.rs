use anyhow::Result;
use serde_json::json;

use crate::output::{FORMAT_VERSION, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the list as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let devices = lanner::devices();
    if arguments.json {
        let devices = devices.iter().map(|device| {
            json!({
                "name": device.name,
                "description": device.description,
                "memory_bytes": device.memory_bytes,
                "is_software": device.is_software,
                "variants": device.variants,
            })
        });
        print(json!({ "format_version": FORMAT_VERSION, "devices": devices.collect::<Vec<_>>() }))?;
        return Ok(true);
    }
    for device in devices {
        let memory = device.memory_bytes.map(|bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)));
        let software = device.is_software.then(|| "software".into());
        let variant = device.variants.first().map(|&variant| variant.into());
        let facts: Vec<String> = [Some(device.description), memory, variant, software].into_iter().flatten().collect();
        print(format_args!("{:8}{}", device.name, facts.join(", ")))?;
    }
    Ok(true)
}
