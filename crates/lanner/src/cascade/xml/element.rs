//! Values out of OpenCV's XML, with errors that give the line.

use roxmltree::Node;

pub type Parsed<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub struct Element<'a>(pub Node<'a, 'a>);

impl<'a> Element<'a> {
    /// An error at this element.
    pub fn fault(self, cause: impl std::fmt::Display) -> String {
        format!("line {}: {cause}", self.0.document().text_pos_at(self.0.range().start).row)
    }

    pub fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    pub fn find(self, name: &str) -> Option<Self> {
        self.items().find(|item| item.name() == name)
    }

    pub fn child(self, name: &str) -> Parsed<Self> {
        self.find(name).ok_or_else(|| self.fault(format_args!("<{name}> is missing")))
    }

    /// Reads each item, of which there must be one.
    pub fn list<T>(self, read: impl FnMut(Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = self.items().map(read).collect::<Parsed<Vec<T>>>()?;
        if items.is_empty() { Err(self.fault(format_args!("<{}> is empty", self.name()))) } else { Ok(items) }
    }

    pub fn words(self) -> impl Iterator<Item = &'a str> {
        self.0.children().filter(Node::is_text).filter_map(|text| text.text()).flat_map(str::split_whitespace)
    }

    pub fn numbers(self) -> Parsed<Vec<f64>> {
        let number = |word: &str| {
            let number = word.parse().ok().filter(|&number: &f64| (number as f32).is_finite());
            number.ok_or_else(|| self.fault(format_args!("\"{word:.40}\" is not a finite number")))
        };
        self.words().map(number).collect()
    }

    pub fn exactly<const N: usize>(self) -> Parsed<[f64; N]> {
        let wrong = |numbers: Vec<_>| self.fault(format_args!("there are {} numbers, not {N}", numbers.len()));
        self.numbers()?.try_into().map_err(wrong)
    }

    pub fn number(self) -> Parsed<f64> {
        self.exactly().map(|[number]| number)
    }

    /// Checks that one of this element's numbers is an integer.
    pub fn integer(self, number: f64) -> Parsed<i32> {
        let integer = Some(number as i32).filter(|&integer| f64::from(integer) == number);
        integer.ok_or_else(|| self.fault(format_args!("{number} is not a 32-bit integer")))
    }

    /// Checks that one of this element's numbers picks one of `count` things.
    pub fn index(self, number: f64, count: usize, thing: &str) -> Parsed<usize> {
        let index = usize::try_from(self.integer(number)?).ok().filter(|&index| index < count);
        index.ok_or_else(|| self.fault(format_args!("{thing} {number} is out of range, as there are {count}")))
    }
}
