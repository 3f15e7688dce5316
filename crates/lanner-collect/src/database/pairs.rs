//! The tables of pairs. A pair that has been tried has a row in each, even if it has no matches.

use rusqlite::Connection;

use super::{Attempt, Database};
use crate::verification::Verified;

/// A pair's id is the lower image id times this, plus the higher.
const MAX_IMAGES: i64 = 2_147_483_647;

// COLMAP's kinds of two-view geometry.
const UNDEFINED: u32 = 0;
const UNCALIBRATED: u32 = 3;
const PLANAR_OR_PANORAMIC: u32 = 6;

fn pair_id([one, other]: [u32; 2]) -> i64 {
    i64::from(one.min(other)) * MAX_IMAGES + i64::from(one.max(other))
}

impl Database {
    /// Keeps the pairs that have not been tried.
    pub fn keep_new(
        &mut self,
        pairs: &mut Vec<[usize; 2]>,
        ids: impl Fn([usize; 2]) -> Option<[u32; 2]>,
    ) -> Attempt<()> {
        let transaction = self.connection.transaction()?;
        let mut query = transaction.prepare_cached("SELECT 1 FROM two_view_geometries WHERE pair_id = ?")?;
        for pair in std::mem::take(pairs) {
            if let Some(ids) = ids(pair)
                && !query.exists([pair_id(ids)])?
            {
                pairs.push(pair);
            }
        }
        Ok(())
    }

    /// Each pair has its lower id first.
    pub fn add_pairs(&mut self, pairs: &[([u32; 2], Verified)]) -> Attempt<()> {
        let transaction = self.connection.transaction()?;
        for (ids, Verified { matches, inliers, fundamental, homography }) in pairs {
            let [matches, inliers] =
                [matches, inliers].map(|list| (list.len() as u32, bytemuck::cast_slice::<_, u8>(list)));
            let kind = if homography.is_some() {
                PLANAR_OR_PANORAMIC
            } else if fundamental.is_some() {
                UNCALIBRATED
            } else {
                UNDEFINED
            };
            let [fundamental, homography] =
                [fundamental, homography].map(|matrix| matrix.as_ref().map(bytemuck::bytes_of));
            transaction.prepare_cached("INSERT OR REPLACE INTO matches VALUES (?, ?, 2, ?)")?.execute((
                pair_id(*ids),
                matches.0,
                matches.1,
            ))?;
            transaction
                .prepare_cached("INSERT INTO two_view_geometries (pair_id, rows, cols, data, config, F, H) VALUES (?, ?, 2, ?, ?, ?, ?)")?
                .execute((pair_id(*ids), inliers.0, inliers.1, kind, fundamental, homography))?;
        }
        Ok(transaction.commit()?)
    }

    /// The photos, the pairs that have been tried, and those that were verified.
    pub fn counts(&self) -> Attempt<[usize; 3]> {
        let text = "SELECT (SELECT count(*) FROM images), count(*), count(nullif(rows, 0)) FROM two_view_geometries";
        let counts: (i64, i64, i64) = self.connection.query_row(text, [], |row| row.try_into())?;
        Ok(<[i64; 3]>::from(counts).map(|count| count as usize))
    }
}

pub fn remove_pairs_of(connection: &Connection, id: u32) -> Attempt<()> {
    for table in ["matches", "two_view_geometries"] {
        let text = format!(
            "DELETE FROM {table} WHERE pair_id IN (SELECT min(image_id, ?1) * ?2 + max(image_id, ?1) FROM images)"
        );
        connection.execute(&text, (id, MAX_IMAGES))?;
    }
    Ok(())
}
