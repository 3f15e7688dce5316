//! Reads and checks OpenCV's two formats. The old one keeps each feature in its node, and the new one in a list.

mod element;
mod features;

use roxmltree::Document;

use self::element::{Element, Parsed};
use super::model::{Child, MAX_NODES, MAX_WINDOW_AREA, MAX_WINDOW_SIDE, Model, Test, Tree};

const ROOT: &str = "<opencv_storage";

type Stages = Vec<(Vec<Tree>, f32)>;

pub fn parse(text: &str) -> Parsed<Model> {
    // Only the lines of what precedes the root are kept: the licences of some published files are not valid comments.
    let last_line = || text.lines().count().max(1);
    let start = text.find(ROOT).ok_or_else(|| format!("line {}: the file ends without {ROOT}>", last_line()))?;
    let text = "\n".repeat(text[..start].matches('\n').count()) + &text[start..];
    let document = Document::parse(&text).map_err(|error| match text.contains("</opencv_storage>") {
        true => format!("line {}: {error}", error.pos().row),
        false => format!("line {}: the file is cut short", last_line()),
    })?;

    let root = Element(document.root_element());
    let cascade = root.items().find(|item| item.find("stages").is_some());
    let cascade = cascade.ok_or_else(|| root.fault("there is no cascade, which would have <stages>"))?;
    let (window, stages) = match cascade.find("size") {
        Some(size) => read_old(cascade, size)?,
        None => read_new(cascade)?,
    };
    let nodes: usize = stages.iter().flat_map(|stage| &stage.0).map(Vec::len).sum();
    if nodes > MAX_NODES {
        return Err(cascade.fault(format_args!("there are {nodes} nodes, over the limit of {MAX_NODES}")));
    }
    Ok(Model::new(window, stages))
}

fn window_of(at: Element, [width, height]: [f64; 2]) -> Parsed<[usize; 2]> {
    let window = [at.integer(width)?, at.integer(height)?].map(|side| side as usize);
    if window.iter().all(|side| (3..=MAX_WINDOW_SIDE).contains(side)) && window[0] * window[1] <= MAX_WINDOW_AREA {
        return Ok(window);
    }
    Err(at.fault(format_args!(
        "the window is {width}x{height}, but must have sides of 3 to {MAX_WINDOW_SIDE} and at most {MAX_WINDOW_AREA} pixels"
    )))
}

fn read_old(cascade: Element, size: Element) -> Parsed<([usize; 2], Stages)> {
    let window = window_of(size, size.exactly()?)?;
    let read_tree = |tree: Element| {
        let count = tree.items().count();
        let nodes = tree.list(|node| {
            let child = |value, link| match node.find(link) {
                Some(link) => link.index(link.number()?, count, "node").map(Child::Node),
                None => Ok(Child::Leaf(node.child(value)?.number()? as f32)),
            };
            let test = decide_by(
                features::haar(node.child("feature")?, window)?,
                node,
                &[node.child("threshold")?.number()?],
            )?;
            Ok((test, [child("left_val", "left_node")?, child("right_val", "right_node")?]))
        })?;
        in_order(tree, nodes)
    };
    let read_stage =
        |stage: Element| Ok((stage.child("trees")?.list(read_tree)?, stage.child("stage_threshold")?.number()? as f32));
    Ok((window, cascade.child("stages")?.list(read_stage)?))
}

fn read_new(cascade: Element) -> Parsed<([usize; 2], Stages)> {
    let one_of = |name, supported: &[&str]| {
        let element = cascade.child(name)?;
        let kind = element.words().next().unwrap_or_default().trim_matches('"');
        let unsupported =
            || element.fault(format_args!("{name} is \"{kind:.40}\", but must be {}", supported.join(" or ")));
        supported.iter().position(|&known| known == kind).ok_or_else(unsupported)
    };
    one_of("stageType", &["BOOST"])?;
    let (is_lbp, width) = (one_of("featureType", &["HAAR", "LBP"])? == 1, cascade.child("width")?);
    let window = window_of(width, [width.number()?, cascade.child("height")?.number()?])?;
    let read_feature = if is_lbp { features::lbp } else { features::haar };
    let features = cascade.child("features")?.list(|feature| read_feature(feature, window))?;

    // A node is two children, a feature, and a threshold or a set of 256 codes.
    let node_numbers = if is_lbp { 11 } else { 4 };
    let stages = cascade.child("stages")?;
    let mut lists = stages.0.descendants().map(Element).filter(|element| element.name() == "internalNodes");
    let has_only_stumps = lists.all(|nodes| nodes.words().count() == node_numbers);
    let read_tree = |tree: Element| {
        let (at, leaves) = (tree.child("internalNodes")?, tree.child("leafValues")?.numbers()?);
        let numbers = at.numbers()?;
        let count = numbers.len() / node_numbers;
        if count == 0 || numbers.len() != count * node_numbers || leaves.len() != count + 1 {
            let (numbers, leaves) = (numbers.len(), leaves.len());
            return Err(at.fault(format_args!(
                "{numbers} numbers and {leaves} leaves are no tree, which has {node_numbers} for each node and one more leaf than nodes"
            )));
        }
        let read_node = |node: &[f64]| {
            let child = |side: usize| {
                if node[side] > 0.0 {
                    return at.index(node[side], count, "node").map(Child::Node);
                }
                let leaf = at.index(node[side].abs(), leaves.len(), "leaf")?;
                Ok(Child::Leaf(leaves[if has_only_stumps { side } else { leaf }] as f32))
            };
            let feature = features[at.index(node[2], features.len(), "feature")?];
            Ok((decide_by(feature, at, &node[3..])?, [child(0)?, child(1)?]))
        };
        in_order(at, numbers.chunks_exact(node_numbers).map(read_node).collect::<Parsed<_>>()?)
    };
    let read_stage = |stage: Element| {
        Ok((stage.child("weakClassifiers")?.list(read_tree)?, stage.child("stageThreshold")?.number()? as f32))
    };
    Ok((window, stages.list(read_stage)?))
}

/// Gives a feature its threshold or its set.
fn decide_by(mut test: Test, at: Element, numbers: &[f64]) -> Parsed<Test> {
    match &mut test {
        Test::Haar { threshold, .. } => *threshold = numbers[0] as f32,
        Test::Lbp { set, .. } => {
            for (word, &number) in set.iter_mut().zip(numbers) {
                *word = at.integer(number)?;
            }
        }
    }
    Ok(test)
}

/// Puts parents before their children, and refuses nodes that do not make a tree.
fn in_order(at: Element, nodes: Tree) -> Parsed<Tree> {
    let (mut left_over, mut tree): (Vec<_>, Tree) = (nodes.into_iter().map(Some).collect(), Vec::new());
    tree.extend(left_over[0].take());
    let mut parent = 0;
    while parent < tree.len() {
        for side in 0..2 {
            if let Child::Node(child) = tree[parent].1[side] {
                let cycle = || at.fault(format_args!("node {child} is reached twice, as in a cycle"));
                tree[parent].1[side] = Child::Node(tree.len());
                tree.push(left_over[child].take().ok_or_else(cycle)?);
            }
        }
        parent += 1;
    }
    match left_over.iter().position(Option::is_some) {
        Some(node) => Err(at.fault(format_args!("node {node} is never reached"))),
        None => Ok(tree),
    }
}
