use fearless_simd::Level;

/// An instruction set that this CPU has. Holding the value proves it.
#[derive(Clone, Copy, Debug)]
pub struct Instructions {
    pub name: &'static str,
    pub level: Level,
    /// Whether the level is joined by a four-byte dot product: VNNI on x86, `udot` on Arm.
    pub has_byte_dot: bool,
}

impl Instructions {
    /// The best first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let sets = [
            ("avx512", best.as_avx512().map(Level::Avx512), true),
            ("avx-vnni", best.as_avx2().filter(|_| is_x86_feature_detected!("avxvnni")).map(Level::Avx2), true),
            ("avx2", best.as_avx2().map(Level::Avx2), false),
            ("baseline", Some(Level::baseline()), false),
        ];
        #[cfg(target_arch = "aarch64")]
        let sets = [
            ("neon-dot", std::arch::is_aarch64_feature_detected!("dotprod").then_some(best), true),
            ("neon", Some(best), false),
        ];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sets = [("baseline", Some(best), false)];
        sets.into_iter()
            .filter_map(|(name, level, has_byte_dot)| Some(Self { name, level: level?, has_byte_dot }))
            .collect()
    }
}
