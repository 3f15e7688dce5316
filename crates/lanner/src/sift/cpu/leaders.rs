use std::cmp::Reverse;
use std::collections::BinaryHeap;

use parking_lot::Mutex;

/// The strongest responses that any tile has found so far. A site that cannot join them is not worth describing.
/// What is skipped depends on timing, but never includes a feature of the result.
pub struct Leaders {
    limit: Option<usize>,
    /// Positive floats order like their bits.
    responses: Mutex<BinaryHeap<Reverse<u32>>>,
}

impl Leaders {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, responses: Mutex::default() }
    }

    pub fn admits(&self, response: f32) -> bool {
        self.limit.is_none_or(|limit| {
            let responses = self.responses.lock();
            responses.len() < limit || responses.peek().is_some_and(|weakest| response.to_bits() >= weakest.0)
        })
    }

    pub fn add(&self, response: f32) {
        if let Some(limit) = self.limit {
            let mut responses = self.responses.lock();
            responses.push(Reverse(response.to_bits()));
            if responses.len() > limit {
                responses.pop();
            }
        }
    }
}
