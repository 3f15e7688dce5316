//! The tables of photos, cameras and features.

use rusqlite::{Connection, OptionalExtension};

use super::pairs::remove_pairs_of;
use super::{Attempt, Database};
use crate::Features;
use crate::camera::Camera;
use crate::extraction::Extracted;
use crate::folder::Stamp;
use crate::task::DESCRIPTOR_BYTES;

/// COLMAP's number of the camera model. Those of a camera among sensors, and of SIFT among descriptors, are 0.
const SIMPLE_RADIAL: u32 = 2;

impl Database {
    /// Each one's name and id. One that COLMAP has added has no stamp.
    pub fn photos(&self) -> Attempt<Vec<(String, u32, Option<Stamp>)>> {
        let mut query = self.connection.prepare(
            "SELECT name, image_id, bytes, modified, hash FROM images LEFT JOIN lanner_files USING (image_id)",
        )?;
        let rows = query.query_map([], |row| {
            let stamp = row
                .get::<_, Option<i64>>(2)?
                .map(|bytes| Ok::<_, rusqlite::Error>(Stamp { bytes, modified: row.get(3)?, hash: row.get(4)? }));
            Ok((row.get(0)?, row.get(1)?, stamp.transpose()?))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn restamp(&mut self, id: u32, stamp: Stamp) -> Attempt<()> {
        write_stamp(&self.connection, id, stamp)
    }

    /// Gives its id. The photo that it replaces goes, with its pairs.
    pub fn add_photo(&mut self, name: &str, photo: &Extracted, replaced: Option<u32>) -> Attempt<u32> {
        let transaction = self.connection.transaction()?;
        if let Some(id) = replaced {
            remove_photo(&transaction, id)?;
        }
        let (camera, rows) = (camera_id(&transaction, &photo.camera)?, photo.keypoints.len() as u32);
        let statement = |text| transaction.prepare_cached(text);
        let id = statement("INSERT INTO images (name, camera_id) VALUES (?, ?)")?.insert((name, camera))? as u32;
        let frame = statement(
            "INSERT INTO frames (rig_id) SELECT rig_id FROM rigs WHERE ref_sensor_id = ? AND ref_sensor_type = 0",
        )?
        .insert([camera])?;
        statement("INSERT INTO frame_data VALUES (?, ?, ?, 0)")?.execute((frame, id, camera))?;
        let keypoints: &[u8] = bytemuck::cast_slice(&photo.keypoints);
        statement("INSERT INTO keypoints VALUES (?, ?, 6, ?)")?.execute((id, rows, keypoints))?;
        statement("INSERT INTO descriptors VALUES (?, 0, ?, 128, ?)")?.execute((id, rows, &photo.descriptors))?;
        write_stamp(&transaction, id, photo.stamp)?;
        transaction.commit()?;
        Ok(id)
    }

    pub fn features(&self, id: u32) -> Attempt<Features> {
        let text = "SELECT k.cols, k.data, d.data FROM keypoints k JOIN descriptors d USING (image_id) WHERE image_id = ? AND type = 0";
        let features = self.connection.prepare_cached(text)?.query_row([id], |row| {
            let (columns, keypoints) =
                (row.get::<_, u8>(0)?.max(2), row.get_ref(1)?.as_blob_or_null()?.unwrap_or_default());
            let points =
                keypoints.chunks_exact(4 * usize::from(columns)).map(|row| bytemuck::pod_read_unaligned(&row[..8]));
            Ok(Features { points: points.collect(), descriptors: row.get::<_, Option<_>>(2)?.unwrap_or_default() })
        });
        let features = features
            .optional()?
            .filter(|features| features.descriptors.len() == features.points.len() * DESCRIPTOR_BYTES);
        Ok(features.ok_or_else(|| format!("the SIFT features of image {id} are missing or damaged"))?)
    }
}

fn write_stamp(connection: &Connection, id: u32, Stamp { bytes, modified, hash }: Stamp) -> Attempt<()> {
    connection
        .prepare_cached("INSERT OR REPLACE INTO lanner_files VALUES (?, ?, ?, ?)")?
        .execute((id, bytes, modified, hash))?;
    Ok(())
}

/// Adds the camera, unless it is known.
fn camera_id(connection: &Connection, camera: &Camera) -> Attempt<i64> {
    let statement = |text| connection.prepare_cached(text);
    let known = statement("SELECT camera_id FROM lanner_cameras WHERE identity = ?")?
        .query_row([&camera.identity], |row| row.get(0));
    if let Some(id) = known.optional()? {
        return Ok(id);
    }
    let ([width, height], parameters, is_known) =
        (camera.size, camera.parameters(), camera.known_focal_length.is_some());
    let values = (SIMPLE_RADIAL, width, height, bytemuck::bytes_of(&parameters), is_known);
    let id = statement("INSERT INTO cameras VALUES (NULL, ?, ?, ?, ?, ?)")?.insert(values)?;
    statement("INSERT INTO rigs VALUES (NULL, ?, 0)")?.execute([id])?;
    if let Some(identity) = &camera.identity {
        statement("INSERT INTO lanner_cameras VALUES (?, ?)")?.execute((id, identity))?;
    }
    Ok(id)
}

fn remove_photo(connection: &Connection, id: u32) -> Attempt<()> {
    remove_pairs_of(connection, id)?;
    connection.execute(
        "DELETE FROM frames WHERE frame_id IN (SELECT frame_id FROM frame_data WHERE data_id = ? AND sensor_type = 0)",
        [id],
    )?;
    let camera: i64 =
        connection.query_row("DELETE FROM images WHERE image_id = ? RETURNING camera_id", [id], |row| row.get(0))?;
    if !connection.prepare("SELECT 1 FROM images WHERE camera_id = ?")?.exists([camera])? {
        connection.execute("DELETE FROM rigs WHERE ref_sensor_id = ? AND ref_sensor_type = 0", [camera])?;
        connection.execute("DELETE FROM cameras WHERE camera_id = ?", [camera])?;
    }
    Ok(())
}
