use titles::shorten;

#[test]
fn widths_count_characters() {
    assert_eq!(shorten("Crème brûlée", 4), "Crè…");
    assert_eq!(shorten("Crème brûlée", 12), "Crème brûlée");
    assert_eq!(shorten("Apple pie", 6), "Apple…");
    assert_eq!(shorten("Tart", 0), "");
}
