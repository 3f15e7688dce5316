//! What earlier tiles tell about the sites that are worth describing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::selection::Selection;
use super::site::Place;
use crate::knn::cost::float_cost;

/// The strongest responses so far. A site that cannot join them is not in the result.
#[derive(Clone)]
pub struct Leaders {
    limit: Option<usize>,
    costs: BinaryHeap<Reverse<u32>>,
}

impl Leaders {
    pub fn new(selection: &Selection) -> Self {
        Self { limit: selection.strongest(), costs: BinaryHeap::new() }
    }

    pub fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// The least [`float_cost`] of a response that may still be kept.
    pub fn floor(&self) -> u32 {
        self.costs.peek().filter(|_| self.limit == Some(self.costs.len())).map_or(0, |weakest| weakest.0)
    }

    pub fn admits(&self, response: f32) -> bool {
        float_cost(response.to_bits()) >= self.floor()
    }

    pub fn add(&mut self, response: f32) {
        let cost = Reverse(float_cost(response.to_bits()));
        if self.limit.is_some_and(|limit| self.costs.len() < limit) {
            self.costs.push(cost);
        } else if let Some(mut weakest) = self.costs.peek_mut().filter(|weakest| cost < **weakest) {
            *weakest = cost;
        }
    }
}

/// How many sites of a level have had each tag.
#[derive(Clone)]
pub struct Tags([usize; 256]);

impl Tags {
    pub fn of(places: impl Iterator<Item = Place>) -> Self {
        let mut counts = [0; 256];
        places.for_each(|place| counts[usize::from(place.tag())] += 1);
        Self(counts)
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }

    /// Tells whether a place's tag is among the `hopefuls` greatest, or ties with the last of them.
    pub fn admission(&self, hopefuls: usize) -> impl Fn(Place) -> bool + Sync + use<> {
        let (mut cut, mut left) = (self.0.len(), hopefuls);
        while cut > 0 && left > 0 {
            cut -= 1;
            left = left.saturating_sub(self.0[cut]);
        }
        move |place| usize::from(place.tag()) >= cut
    }
}
