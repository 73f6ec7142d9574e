use calc::{calculate, Error};

#[test]
fn remainder() {
    assert_eq!(calculate("17 5 % 1 +"), Ok(3));
    assert_eq!(calculate("17 5 /"), Ok(3));
    assert_eq!(calculate("1 0 %"), Err(Error::DivideByZero));
}
