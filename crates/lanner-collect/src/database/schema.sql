-- The tables of COLMAP 4.2 that hold features and matches. It adds its others when it opens the file.
PRAGMA user_version = 4020100;

CREATE TABLE cameras (
    camera_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    model INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    params BLOB, prior_focal_length INTEGER NOT NULL
);
CREATE TABLE images (
    image_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL CHECK (image_id BETWEEN 0 AND 2147483646),
    name TEXT NOT NULL UNIQUE, camera_id INTEGER NOT NULL REFERENCES cameras
);

-- Each camera is a rig of its own, and each photo a frame.
CREATE TABLE rigs (
    rig_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, ref_sensor_id INTEGER NOT NULL, ref_sensor_type INTEGER NOT NULL
);
CREATE UNIQUE INDEX rig_ref_sensor_assignment ON rigs (ref_sensor_id, ref_sensor_type);
CREATE TABLE frames (
    frame_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, rig_id INTEGER NOT NULL REFERENCES rigs ON DELETE CASCADE
);
CREATE TABLE frame_data (
    frame_id INTEGER NOT NULL REFERENCES frames ON DELETE CASCADE,
    data_id INTEGER NOT NULL, sensor_id INTEGER NOT NULL, sensor_type INTEGER NOT NULL
);
CREATE UNIQUE INDEX frame_sensor_assignment ON frame_data (data_id, sensor_type);

CREATE TABLE keypoints (
    image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
    rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB
);
CREATE TABLE descriptors (
    image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
    type INTEGER NOT NULL, rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB
);
CREATE TABLE matches (pair_id INTEGER PRIMARY KEY NOT NULL, rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB);
CREATE TABLE two_view_geometries (
    pair_id INTEGER PRIMARY KEY NOT NULL, rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB,
    config INTEGER NOT NULL, F BLOB, E BLOB, H BLOB, qvec BLOB, tvec BLOB, camera1 BLOB, camera2 BLOB
);

-- What a later run needs. COLMAP leaves these alone.
CREATE TABLE lanner_settings (name TEXT PRIMARY KEY NOT NULL, value REAL NOT NULL);
CREATE TABLE lanner_files (
    image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
    bytes INTEGER NOT NULL, modified INTEGER NOT NULL, hash INTEGER NOT NULL
);
CREATE TABLE lanner_cameras (
    camera_id INTEGER PRIMARY KEY NOT NULL REFERENCES cameras ON DELETE CASCADE, identity TEXT NOT NULL UNIQUE
);
