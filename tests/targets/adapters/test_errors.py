import pytest

from kaizen_core.targets.adapters.errors import build_errors


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("src/My Cart.cs(5,17): error CS1002: ; expected [/p/a.csproj]", "src/My Cart.cs:5: error CS1002: ; expected"),
        ("a.csproj : error NU1101: No package [a.sln]", "a.csproj: error NU1101: No package"),
        ("a.ts:2:7 - error TS2322: Wrong type.", "a.ts:2: error TS2322: Wrong type."),
        ("[ERROR] src/A.java:[3,9] cannot find symbol", "src/A.java:3: cannot find symbol"),
        ("./cart.go:15:2: undefined: x", "./cart.go:15: undefined: x"),
    ],
)
def test_build_errors(line, error):
    assert build_errors(f"a.cs(1,1): warning CS1: no error\n{line}\n  {line}\n") == [error]
