//! Random cascades, and detection by OpenCV's rules, one window and one pixel at a time.

use std::fmt::Write;

use fastrand::Rng;
use lanner::{DetectOptions, Detection};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Upright,
    Tilted,
    Lbp,
}

pub struct Node {
    /// Above 0 a node, and otherwise minus a leaf.
    pub children: [i32; 2],
    pub boxes: Vec<([usize; 4], f32)>,
    pub is_tilted: bool,
    pub threshold: f32,
    pub set: Option<[i32; 8]>,
}

/// Nodes and leaves.
pub type Tree = (Vec<Node>, Vec<f32>);

pub struct Plain {
    pub window: [usize; 2],
    pub stages: Vec<(Vec<Tree>, f32)>,
}

fn random_node(rng: &mut Rng, kind: Kind, [width, height]: [usize; 2], children: [i32; 2]) -> Node {
    let is_tilted = kind == Kind::Tilted && rng.bool();
    let rectangle = |rng: &mut Rng| {
        if is_tilted {
            let w = rng.usize(1..width.min(height));
            let h = rng.usize(1..=width.min(height) - w);
            return [rng.usize(h..=width - w), rng.usize(..=height - w - h), w, h];
        }
        let cells = if kind == Kind::Lbp { 3 } else { 1 };
        let (w, h) = (rng.usize(1..=width / cells), rng.usize(1..=height / cells));
        [rng.usize(..=width - cells * w), rng.usize(..=height - cells * h), w, h]
    };
    // The weights cancel on a flat window, as trained ones do.
    let shares: &[f32] = if kind == Kind::Lbp {
        &[0.0]
    } else if rng.bool() {
        &[1.0, -1.0]
    } else {
        &[1.0, -0.3, -0.7]
    };
    let weighted = |share: &f32| {
        let sides = rectangle(rng);
        (sides, share * (width * height) as f32 / (sides[2] * sides[3] * (1 + usize::from(is_tilted))) as f32)
    };
    let boxes = shares.iter().map(weighted).collect();
    let set = (kind == Kind::Lbp).then(|| std::array::from_fn(|_| rng.i32(..)));
    Node { children, boxes, is_tilted, threshold: 0.2 * (rng.f32() - 0.5), set }
}

fn random_tree(rng: &mut Rng, kind: Kind, window: [usize; 2], most_nodes: usize) -> Tree {
    let count = rng.usize(1..=most_nodes);
    let (mut children, mut open) = (vec![[0; 2]; count], vec![(0, 0), (0, 1)]);
    for node in (1..count).rev() {
        let (parent, side) = open.remove(rng.usize(..open.len()));
        children[parent][side] = node as i32;
        open.extend([(node, 0), (node, 1)]);
    }
    open.iter().zip(0..).for_each(|(&(parent, side), leaf)| children[parent][side] = -leaf);
    let nodes = children.into_iter().map(|children| random_node(rng, kind, window, children)).collect();
    // Leaves of both signs make each stage reject about a third of the windows.
    let size = rng.f32() * if rng.bool() { 1.0 } else { -1.0 };
    (nodes, (0..=count).map(|leaf| if leaf % 2 == 0 { size } else { 0.1 * rng.f32() - size }).collect())
}

fn round(value: f32) -> usize {
    value.round_ties_even() as usize
}

impl Plain {
    pub fn random(kind: Kind, window: [usize; 2], stages: usize, most_nodes: usize, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let stage =
            |index: usize| ((0..3 + 2 * index).map(|_| random_tree(rng, kind, window, most_nodes)).collect(), -0.3);
        Self { window, stages: (0..stages).map(stage).collect() }
    }

    pub fn xml(&self) -> String {
        let (mut stages, mut features, mut count) = (String::new(), String::new(), 0);
        let is_lbp = self.stages[0].0[0].0[0].set.is_some();
        for (trees, threshold) in &self.stages {
            writeln!(stages, "<_><stageThreshold>{threshold}</stageThreshold><weakClassifiers>").unwrap();
            for (nodes, leaves) in trees {
                stages += "<_><internalNodes>";
                for Node { children: [left, right], boxes, is_tilted, threshold, set } in nodes {
                    let test =
                        set.map_or(f64::from(*threshold).to_string(), |set| set.map(|word| word.to_string()).join(" "));
                    write!(stages, " {left} {right} {count} {test}").unwrap();
                    let item = |([x, y, w, h], weight): &([usize; 4], f32)| {
                        if is_lbp {
                            format!("<rect>{x} {y} {w} {h}</rect>")
                        } else {
                            format!("<_>{x} {y} {w} {h} {weight}</_>")
                        }
                    };
                    let items: String = boxes.iter().map(item).collect();
                    let haar = format!("<rects>{items}</rects><tilted>{}</tilted>", u8::from(*is_tilted));
                    writeln!(features, "<_>{}</_>", if is_lbp { &items } else { &haar }).unwrap();
                    count += 1;
                }
                let leaves: Vec<_> = leaves.iter().map(f32::to_string).collect();
                writeln!(stages, "</internalNodes><leafValues>{}</leafValues></_>", leaves.join(" ")).unwrap();
            }
            stages += "</weakClassifiers></_>\n";
        }
        let ([width, height], kind) = (self.window, if is_lbp { "LBP" } else { "HAAR" });
        format!(
            "<opencv_storage><cascade><stageType>BOOST</stageType><featureType>{kind}</featureType>\n\
             <width>{width}</width><height>{height}</height>\n<stages>\n{stages}</stages>\n\
             <features>\n{features}</features></cascade></opencv_storage>"
        )
    }

    /// The stages that a window passes, and its last sum; nothing if it lacks contrast.
    fn evaluate(&self, pixel: impl Fn(usize, usize) -> u8) -> Option<(usize, f64)> {
        let values = |[x, y, w, h]: [usize; 4]| {
            (0..w * h).map(move |at| (x + at % w, y + at / w)).map(|(x, y)| f64::from(pixel(x, y)))
        };
        // A tilted box is its two kinds of pixels, on diagonal lattices.
        let tilted = |[x, y, w, h]: [usize; 4]| -> f64 {
            let places = (0..w * h).map(|at| (x + at % w - at / w - 1, y + at % w + at / w));
            places.map(|(x, y)| f64::from(pixel(x, y)) + f64::from(pixel(x, y + 1))).sum()
        };
        let inner = [1, 1, self.window[0] - 2, self.window[1] - 2];
        let (area, sum) = ((inner[2] * inner[3]) as f64, values(inner).sum::<f64>());
        let factor = (1.0 / (area * values(inner).map(|value| value * value).sum::<f64>() - sum * sum).sqrt()) as f32;
        if self.stages[0].0[0].0[0].set.is_none() && area * f64::from(factor) >= 0.1 {
            return None;
        }
        let goes_left = |node: &Node| {
            let Some(set) = node.set else {
                let total = |sides| if node.is_tilted { tilted(sides) } else { values(sides).sum() };
                return node.boxes.iter().map(|&(sides, weight)| weight * total(sides) as f32).sum::<f32>() * factor
                    < node.threshold;
            };
            let [x, y, w, h] = node.boxes[0].0;
            let cell = |index: usize| values([x + index % 3 * w, y + index / 3 * h, w, h]).sum::<f64>();
            let code = [0, 1, 2, 5, 8, 7, 6, 3]
                .into_iter()
                .fold(0, |code, index| 2 * code + usize::from(cell(index) >= cell(4)));
            set[code / 32] >> (code % 32) & 1 == 1
        };
        let leaf = |(nodes, leaves): &Tree| {
            let child = |node: i32| nodes[node as usize].children[usize::from(!goes_left(&nodes[node as usize]))];
            let last = std::iter::successors(Some(child(0)), |&node| (node > 0).then(|| child(node))).last().unwrap();
            f64::from(leaves[-last as usize])
        };
        let mut sum = 0.0;
        let passed = self.stages.iter().take_while(|(trees, threshold)| {
            sum = trees.iter().map(leaf).sum();
            sum >= f64::from(threshold - 1e-5)
        });
        Some((passed.count(), sum))
    }

    pub fn detect(&self, pixels: &[u8], width: usize, options: &DetectOptions) -> Vec<Detection> {
        let (size, window) = ([width, pixels.len() / width], self.window);
        let (mut found, mut factor, mut stripes) = (Vec::new(), 1.0, None);
        while (0..2).all(|axis| (window[axis] as f64 * factor).round_ties_even() <= size[axis] as f64) {
            let (scale, scaled) = (factor as f32, |length: usize| round(length as f32 * factor as f32));
            let level @ [columns, rows] = size.map(|side| round(side as f32 / scale));
            let copy: Vec<u8> =
                (0..columns * rows).map(|at| resized(pixels, size, level, [at % columns, at / columns])).collect();
            let [across, down] = [0, 1].map(|axis| (level[axis] + 1).saturating_sub(window[axis]));
            let (step, stripes) = (if scale < 2.0 { 2 } else { 1 }, *stripes.get_or_insert(across.div_ceil(32)));
            for y in (0..down.min(stripes * step * (down / step).div_ceil(stripes).max(1))).step_by(step) {
                let mut x = 0;
                while x < across {
                    match self.evaluate(|dx, dy| copy[(y + dy) * columns + x + dx]) {
                        Some((0, _)) => x += step,
                        Some((passed, confidence)) if passed == self.stages.len() => {
                            let [x, y, width, height] = [x, y, window[0], window[1]].map(scaled);
                            found.push(Detection { x, y, width, height, neighbors: 1, confidence });
                        }
                        _ => {}
                    }
                    x += step;
                }
            }
            factor *= options.scale_factor;
        }
        let mut found = if options.min_neighbors > 0 { grouped(&found, options.min_neighbors) } else { found };
        for object in &mut found {
            (object.width, object.height) =
                (object.width.min(size[0] - object.x), object.height.min(size[1] - object.y));
        }
        let order =
            |object: &Detection| (object.y, object.x, object.width, object.height, object.neighbors, object.confidence);
        found.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap());
        found
    }
}

fn resized(pixels: &[u8], size: [usize; 2], level: [usize; 2], place: [usize; 2]) -> u8 {
    let [xs, ys] = [0, 1].map(|axis| {
        let centre = (1.0 / (level[axis] as f64 / size[axis] as f64)) * (place[axis] as f64 + 0.5) - 0.5;
        let weight = (centre.fract() * 256.0).round_ties_even() as usize;
        [(centre as usize, 256 - weight), ((centre as usize + 1).min(size[axis] - 1), weight)]
    });
    let terms =
        ys.into_iter().flat_map(|(y, down)| xs.map(|(x, across)| usize::from(pixels[y * size[0] + x]) * across * down));
    ((terms.sum::<usize>() + (1 << 15)) >> 16) as u8
}

fn grouped(windows: &[Detection], min_neighbors: usize) -> Vec<Detection> {
    let edges =
        |found: &Detection| [found.x, found.y, found.x + found.width, found.y + found.height].map(|edge| edge as f64);
    let are_alike = |a: &Detection, b: &Detection| {
        let reach = 0.2 * (a.width.min(b.width) + a.height.min(b.height)) as f64 * 0.5;
        (0..4).all(|edge| (edges(a)[edge] - edges(b)[edge]).abs() <= reach)
    };
    let (mut left, mut groups) = (windows.to_vec(), Vec::new());
    while let Some(first) = left.pop() {
        let (mut members, mut visited) = (vec![first], 0);
        while let Some(&member) = members.get(visited) {
            members.extend(left.extract_if(.., |other| are_alike(&member, other)));
            visited += 1;
        }
        let mean =
            |of: fn(&Detection) -> usize| round(members.iter().map(of).sum::<usize>() as f32 * (1.0 / visited as f32));
        let (x, y, width, height) = (mean(|m| m.x), mean(|m| m.y), mean(|m| m.width), mean(|m| m.height));
        let confidence = members.iter().map(|member| member.confidence).fold(f64::MIN, f64::max);
        groups.extend((visited > min_neighbors).then_some(Detection {
            x,
            y,
            width,
            height,
            neighbors: visited,
            confidence,
        }));
    }
    let hides = |outer: &Detection, inner: &Detection| {
        let margins = [outer.width, outer.height].map(|side| (side as f64 * 0.2).round_ties_even());
        let (a, b) = (edges(outer), edges(inner));
        let is_inside =
            (0..2).all(|axis| b[axis] >= a[axis] - margins[axis] && b[axis + 2] <= a[axis + 2] + margins[axis]);
        !std::ptr::eq(outer, inner) && is_inside && (outer.neighbors > inner.neighbors.max(3) || inner.neighbors < 3)
    };
    groups.iter().filter(|inner| !groups.iter().any(|outer| hides(outer, inner))).copied().collect()
}
