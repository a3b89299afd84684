//! Tokens as a tree of brackets, on which the rewrites of other engines' syntax work one level at a time.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

/// The quote of names that only a rewrite or a macro can have written, since no statement can use it.
pub const OWN_QUOTE: char = '[';

#[derive(Clone, PartialEq)]
pub(super) enum Tree {
    Leaf(TokenWithSpan),
    /// With its opening and closing bracket.
    Group(TokenWithSpan, Vec<Tree>, TokenWithSpan),
}

/// Leaves out spaces. `None` if the brackets do not pair up.
pub(super) fn nest(tokens: &[TokenWithSpan]) -> Option<Vec<Tree>> {
    let mut level = Vec::new();
    let mut around = Vec::new();
    for next in tokens.iter().cloned() {
        match next.token {
            Token::Whitespace(_) => {}
            Token::LParen | Token::LBracket | Token::LBrace => around.push((next, std::mem::take(&mut level))),
            Token::RParen | Token::RBracket | Token::RBrace => {
                let (opening, outer) = around.pop()?;
                let inner = std::mem::replace(&mut level, outer);
                level.push(Tree::Group(opening, inner, next));
            }
            _ => level.push(Tree::Leaf(next)),
        }
    }
    around.is_empty().then_some(level)
}

pub(super) fn flatten(trees: Vec<Tree>, tokens: &mut Vec<TokenWithSpan>) {
    for tree in trees {
        match tree {
            Tree::Leaf(token) => tokens.push(token),
            Tree::Group(opening, inner, closing) => {
                tokens.push(opening);
                flatten(inner, tokens);
                tokens.push(closing);
            }
        }
    }
}

pub fn own_name(name: &str) -> Token {
    Token::Word(Word { value: name.to_owned(), quote_style: Some(OWN_QUOTE), keyword: Keyword::NoKeyword })
}

impl Tree {
    pub fn span(&self) -> Span {
        let (Self::Leaf(first) | Self::Group(first, ..)) = self;
        first.span
    }

    pub fn is(&self, token: &Token) -> bool {
        matches!(self, Self::Leaf(own) if own.token == *token)
    }

    /// In capitals, unless it has quotes.
    pub fn word(&self) -> Option<String> {
        let Self::Leaf(TokenWithSpan { token: Token::Word(word), .. }) = self else { return None };
        Some(if word.quote_style.is_some() { format!("\"{}", word.value) } else { word.value.to_ascii_uppercase() })
    }

    /// `words` are in capitals, with spaces between.
    pub fn is_any(&self, words: &str) -> bool {
        let Self::Leaf(TokenWithSpan { token: Token::Word(word), .. }) = self else { return false };
        word.quote_style.is_none() && words.split(' ').any(|own| own.eq_ignore_ascii_case(&word.value))
    }

    /// What stands between round brackets.
    pub fn inner(&self) -> Option<&[Tree]> {
        if let Self::Group(opening, inner, _) = self { (opening.token == Token::LParen).then_some(inner) } else { None }
    }

    pub fn is_query(&self) -> bool {
        let first = self.inner().and_then(<[_]>::first);
        first.is_some_and(|first| first.is_any("SELECT FROM WITH VALUES") || first.is_query())
    }
}

/// Whether the trees start with these words, of which `|` parts the choices for one.
pub(super) fn starts_with(trees: &[Tree], words: &str) -> bool {
    let mut trees = trees.iter();
    words.split(' ').all(|choices| trees.next().is_some_and(|tree| choices.split('|').any(|word| tree.is_any(word))))
}

/// Makes trees that have the position of what they stand for.
#[derive(Clone, Copy)]
pub(super) struct Maker(pub Span);

impl Maker {
    pub fn token(self, token: Token) -> Tree {
        Tree::Leaf(TokenWithSpan { token, span: self.0 })
    }

    pub fn words(self, words: &str) -> Vec<Tree> {
        words.split(' ').map(|word| self.token(Token::make_keyword(word))).collect()
    }

    pub fn text(self, text: &str) -> Tree {
        self.token(Token::SingleQuotedString(text.to_owned()))
    }

    pub fn brackets(self, inner: Vec<Tree>) -> Tree {
        let [opening, closing] = [Token::LParen, Token::RParen].map(|token| TokenWithSpan { token, span: self.0 });
        Tree::Group(opening, inner, closing)
    }

    /// Of a function that only the binder knows.
    pub fn call(self, name: &str, arguments: &[&[Tree]]) -> Vec<Tree> {
        vec![self.token(own_name(name)), self.brackets(arguments.join(&self.token(Token::Comma)))]
    }
}
